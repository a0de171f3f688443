"""One module for each family of algorithms. Each is found by being here."""
