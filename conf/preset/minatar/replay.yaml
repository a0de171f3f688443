# @package _global_
algo:
  conv: []
  hidden: [128, 128]
  alpha: 0.0005
  alpha_schedule: {kind: linear, end: 0.05}
  epsilon: {end: 0.05, duration: 10%}
  batch_size: 32
  warmup: 5000
  train_every: 4
  target_sync: 2000
budget: {steps: 1000000}
