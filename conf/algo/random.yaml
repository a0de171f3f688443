# A baseline: moves at random
defaults:
  - family: baseline
  - /algo/shared/at_random
  - _self_
name: random
