# @package _global_
env: {observation: features}
algo:
  hidden: [64]
  gamma: 0.85
  alpha: 0.002
  alpha_schedule: {kind: linear, end: 0.05, duration: 500000}
  epsilon: {end: 0.2, duration: 100000}
  loss: mse
  max_grad_norm: null
  batch_size: 32
  train_every: 4
budget: {steps: 500000}
eval: {episodes: 5000, interim_episodes: 100}
