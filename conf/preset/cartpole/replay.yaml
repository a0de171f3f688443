# @package _global_
# With one-step targets, a balanced pole is forgotten now and then, and a few seeds in a hundred end
# that way. Five-step returns, a replay that keeps the early falls and a decaying α prevent it.
algo:
  hidden: [32, 32]
  gamma: 0.998
  n_step: 5
  alpha: 0.006
  alpha_schedule: {kind: linear, end: 0.01}
  epsilon: {end: 0.02, duration: 5%}
  loss: mse
  max_grad_norm: null
  batch_size: 128
  buffer_size: 600000
  train_every: 12
  target_sync: 2000
budget: {steps: 300000}
eval: {interim_episodes: 30}
