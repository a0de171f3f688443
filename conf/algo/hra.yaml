# Hybrid Reward Architecture: a table for each component of the reward; on MsPacman it sees objects
defaults:
  - family: hybrid
  - _self_
name: hra
