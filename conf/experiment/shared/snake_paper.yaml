# @package _global_
# The paper gives the network's depth, 28 inputs, ReLU, MSE and periodic target copies, and no
# other setting. Chosen: our Snake defaults, with narrower layers and a shorter budget.
algo:
  hidden: [32, 32, 32]
  gamma: 0.97
  alpha: 0.001
  alpha_schedule: {kind: constant}
  epsilon: {start: 1.0, end: 0.01, duration: 100000}
  batch_size: 64
  buffer_size: 200000
  train_every: 8
  target_sync: 2000
budget: {steps: 600000}
eval: {episodes: 200, interim_episodes: 20, keep: last}
seeds: 10
