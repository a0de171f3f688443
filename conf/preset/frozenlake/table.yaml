# @package _global_
algo:
  gamma: 0.99
  alpha: 0.2
  alpha_schedule: {kind: linear, end: 0.02}
  initial_value: 1.0  # the goal's reward: every action looks worth trying
  epsilon: {start: 0.2, end: 0.0, duration: 50%}
budget: {steps: null, episodes: 30000}
