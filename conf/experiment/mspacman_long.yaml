# @package _global_
# MsPacman from pixels, for about an hour on one CPU core
defaults:
  - override /env: mspacman
  - override /algo: rainbow
algo:
  envs: 8
  train_every: 4
  target_sync: 2000
  buffer_size: 300000
  alpha_schedule: {kind: linear, end: 0.2}
  epsilon: {duration: 1%}
budget: {steps: 1000000}
eval: {every: 100000, interim_episodes: 10}
