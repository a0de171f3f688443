# Hybrid Reward Architecture: a table for each part of the reward; on MsPacman it sees objects
defaults:
  - family: hybrid
  - _self_
name: hra
