# @package _global_
algo:
  hidden: [64, 64]
  gamma: 0.99
  alpha: 0.0007
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {end: 0.01, duration: 8%}
  loss: mse
  max_grad_norm: null
  batch_size: 128
  buffer_size: 250000
  train_every: 4
  target_sync: 200
budget: {steps: 250000}
eval: {interim_episodes: 50}
