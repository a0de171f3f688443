"""Statistics, plots and pages, made from a study's folder."""
