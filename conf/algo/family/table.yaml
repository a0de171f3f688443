# @package algo
defaults:
  - /algo/shared/learner
  - _self_
family: table
alpha: 0.1
initial_value: 0.0  # the first value of every entry; optimistic: the most that an episode of a maze can pay
