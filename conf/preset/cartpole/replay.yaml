# @package _global_
algo:
  hidden: [32, 32]
  batch_size: 64
  gamma: 0.99
  alpha: 0.002
  alpha_schedule: {kind: linear, end: 0.01, duration: 150000}
  epsilon: {end: 0.1, duration: 10000}
  buffer_size: 150000
  train_every: 2
  target_sync: 250
  loss: mse
budget: {steps: 150000}
