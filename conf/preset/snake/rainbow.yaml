# @package _global_
algo:  # an update in torch costs far more than a compiled one, so there are fewer and larger
  envs: 64
  batch_size: 256
  train_every: 128
  alpha: 0.002
  quantiles: 8
