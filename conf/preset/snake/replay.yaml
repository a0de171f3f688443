# @package _global_
algo:
  hidden: [64, 64, 64]
  gamma: 0.99
  alpha: 0.001
  alpha_schedule: {kind: linear, end: 0.01}
  epsilon: {end: 0.01, duration: 3.33333%}
  loss: mse
  max_grad_norm: null
  buffer_size: 200000
  train_every: 8
  target_sync: 2000
budget: {steps: 3000000}
eval: {episodes: 1000, interim_episodes: 50}
