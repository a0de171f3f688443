# Asynchronous Q iteration on the known model
defaults:
  - family: planner
  - _self_
name: q_iteration
