"""Where and when blocks run: threads, processes, GPUs and clusters."""
