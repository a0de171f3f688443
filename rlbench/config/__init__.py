"""From the command line and the YAML under conf/ to validated configurations."""
