"""One module for each environment. Each is found by being here."""
