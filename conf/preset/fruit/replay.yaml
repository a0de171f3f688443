# @package _global_
env: {observation: features}
algo:
  hidden: [64]
  gamma: 0.98
  alpha: 0.0022
  alpha_schedule: {kind: linear, end: 0.05}
  epsilon: {end: 0.0263, duration: 20%}
  max_grad_norm: null
  train_every: 4
  target_sync: 487
budget: {steps: 500000}
eval: {episodes: 2000, interim_episodes: 100}
