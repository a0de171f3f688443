# @package _global_
defaults:
  - /preset/shared/one_hot
  - _self_
algo: {batch_size: 64, train_every: 8, target_sync: 1000, loss: huber, buffer_size: 200000, epsilon: {end: 0.5}}
