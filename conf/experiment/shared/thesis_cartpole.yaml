# @package _global_
# The thesis's first CartPole agent. It gives neither exploration nor the sync interval. Chosen: ε
# as for its Taxi with a floor of 0.01, and a sync every 4 episodes, the least that it recommends.
# Learning starts as soon as a batch can be drawn, with one update a step.
algo:
  hidden: [12, 12, 12]
  loss: mse
  max_grad_norm: null
  gamma: 0.95
  n_step: 1
  alpha: 0.01
  alpha_schedule: {kind: constant}
  epsilon: {kind: exponential, start: 1.0, end: 0.01, decay: 0.99, unit: episodes}
  buffer_size: 2000
  batch_size: 32
  warmup: ${.batch_size}
  train_every: 1
  target_sync: 4
  target_sync_unit: episodes
budget: {steps: null, episodes: 800}
eval: {episodes: 100, interim_episodes: 10, keep: last}
seeds: 30
