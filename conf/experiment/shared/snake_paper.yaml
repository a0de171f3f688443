# @package _global_
# The paper gives the network's depth, 28 inputs, ReLU, MSE and periodic target copies, and no
# other setting. Chosen: our Snake defaults, with narrower layers, smaller batches and a shorter
# budget. Its 11 claims share one error rate.
algo:
  hidden: [32, 32, 32]
  gamma: 0.97
  alpha: 0.001
  alpha_schedule: {kind: linear, end: 0.01}
  epsilon: {start: 1.0, end: 0.01, duration: 20%}
  batch_size: 32
  buffer_size: 200000
  train_every: 8
  target_sync: 1000
budget: {steps: 200000}
eval: {episodes: 500, interim_episodes: 10, keep: last, margin: 5%}
seeds: auto
auto: {min_seeds: 20}
claims_in_all: 11
readings:
  board:
    small: [env.size=10]
    large: [env.size=16]
