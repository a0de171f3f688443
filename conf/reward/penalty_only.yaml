# For CartPole: nothing for balancing, and −10 on failure
defaults:
  - default
  - _self_
name: penalty_only
failure: -10.0
step: -1.0
