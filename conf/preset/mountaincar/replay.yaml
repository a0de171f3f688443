# @package _global_
algo:
  hidden: [48, 48, 48]
  gamma: 0.99
  n_step: 4  # with one-step targets, the last weights often take a swing too many
  alpha: 0.001
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {end: 0.01, duration: 2.5%}
  loss: mse
  max_grad_norm: null
  batch_size: 128
  buffer_size: 200000
  train_every: 4
  target_sync: 800
budget: {steps: 200000}
eval: {interim_episodes: 20}
