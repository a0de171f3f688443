# @package _global_
# MsPacman from pixels, with many emulators and large batches, for a GPU
defaults:
  - override /env: mspacman
  - override /algo: rainbow
algo:
  conv: null
  hidden: [512]
  envs: 64
  batch_size: 256
  train_every: 32
  warmup: 20000
  target_sync: 8000
  buffer_size: 1000000
  epsilon: {duration: 5%}
budget: {steps: 2000000}
eval: {every: 250000, interim_episodes: 10}
