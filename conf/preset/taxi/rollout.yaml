# @package _global_
defaults:
  - /preset/shared/one_hot
  - _self_
algo: {trace: 0.3, alpha_schedule: {end: 0.005}, epsilon: {end: 0.3}}
