# Policy iteration on the known model, with sparse solves
defaults:
  - family: planner
  - _self_
name: policy_iteration
