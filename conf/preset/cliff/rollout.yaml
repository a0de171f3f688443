# @package _global_
defaults:
  - /preset/shared/one_hot
  - _self_
algo:
  trace: 0.0  # longer returns would count the falls of random moves
  epsilon: {end: 0.3}
