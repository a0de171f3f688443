# A baseline for Snake: steps toward the food if that is safe
defaults:
  - family: baseline
  - _self_
name: greedy
