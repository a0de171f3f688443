# Reward × t on step t, and t − 500 on failure (the thesis's second scheme)
defaults:
  - default
  - _self_
name: time_scaled
by_time: true
failure: -500.0
