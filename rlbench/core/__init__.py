"""The learning rules and the one loop that runs them. Imports only NumPy and Numba."""
