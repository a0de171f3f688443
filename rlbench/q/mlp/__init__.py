"""The compiled dense network."""
