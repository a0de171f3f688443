# @package _global_
# The thesis's first CartPole agent. It gives neither exploration nor the sync interval. Chosen: a
# floor of 0.01 under ε, and a sync every 4 episodes, the least that it recommends. Learning starts
# as soon as a batch can be drawn, with one update a step.
defaults:
  - thesis
  - _self_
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
# The last weights score anything from 10 to 500, so comparisons average many small evaluations.
eval: {episodes: 100, every: 5, unit: episodes, interim_episodes: 4, keep: last, margin: 25}
auto: {min_seeds: 30}
readings:
  epsilon:
    by_episode: []  # × 0.99, as for its Taxi
    by_step: [algo.epsilon.unit=steps, algo.epsilon.decay=0.995]  # as in Keras tutorials of the time
