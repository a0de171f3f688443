"""Q-functions: tables, the compiled MLP and torch populations."""
