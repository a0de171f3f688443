# Reward × t on step t, and t − 500 on failure (its second)
defaults:
  - default
  - _self_
name: time_scaled
by_time: true
failure: -500.0
