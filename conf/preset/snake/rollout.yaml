# @package _global_
algo:
  hidden: [64, 64, 64]
  gamma: 0.97
  alpha: 0.002
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {end: 0.005, duration: 10%}
  envs: 64
  batch_size: 512
  epochs: 2
budget: {steps: 3000000}
eval: {episodes: 1000, interim_episodes: 50}
