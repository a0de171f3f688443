"""From a configuration to a trained, evaluated block of trials."""
