"""Whole studies: training, extending, tuning and reproducing them."""
