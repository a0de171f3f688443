# @package _global_
defaults:
  - /preset/shared/one_hot
  - _self_
algo: {loss: huber, trace: 0.0, epsilon: {end: 0.5}}
