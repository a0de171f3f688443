# @package _global_
algo:
  hidden: [64, 64]
  gamma: 0.98
  alpha: 0.002
  alpha_schedule: {kind: linear, end: 0.02, duration: 200000}
  epsilon: {end: 0.01, duration: 5000}
  loss: mse
  max_grad_norm: null
  batch_size: 128
  buffer_size: 200000
  train_every: 4
  target_sync: 800
budget: {steps: 200000}
eval: {keep: best, interim_episodes: 20}
