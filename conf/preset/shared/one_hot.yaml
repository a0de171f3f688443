# @package _global_
# A network on numbered states, which it sees one-hot.
algo:
  hidden: [32]
  gamma: 0.95
  alpha: 0.01
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {end: 0.05, duration: 50%}
  loss: mse
  max_grad_norm: null
budget: {steps: 200000}
