# @package _global_
defaults:
  - /preset/shared/pixels
  - _self_
algo:
  envs: 16
  rollout: 16
  epochs: 4
  trace: 0.8
