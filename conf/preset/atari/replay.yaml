# @package _global_
defaults:
  - /preset/shared/pixels
  - _self_
algo:
  envs: 4
  warmup: 2000
  train_every: 2
  target_sync: 1000
