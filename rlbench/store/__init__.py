"""A study's folder. No other package knows its layout."""
