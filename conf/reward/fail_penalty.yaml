# −10 on failure (the thesis's first CartPole scheme)
defaults:
  - default
  - _self_
name: fail_penalty
failure: -10.0
