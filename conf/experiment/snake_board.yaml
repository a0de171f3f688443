# @package _global_
# Snake on 6×6 with the whole board in view, going for a full board
defaults:
  - override /env: snake
  - override /algo: ddqn
env: {size: 6, observation: board}
algo:
  hidden: [128, 128]
  gamma: 0.995
  n_step: 3
  alpha: 0.001
  alpha_schedule: {end: 0.02}
  epsilon: {end: 0.002, duration: 500000}
  buffer_size: 500000
  train_every: 32
  target_sync: 10000
budget: {steps: 6000000}
