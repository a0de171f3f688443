# Value iteration on the known model
defaults:
  - family: planner
  - _self_
name: value_iteration
