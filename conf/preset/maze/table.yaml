# @package _global_
algo:
  gamma: 1.0  # any less, and a goal thousands of steps away is lost in rounding
  alpha: 1.0
  alpha_schedule: {kind: linear, end: 0.002}  # for slippery mazes
  initial_value: optimistic
  epsilon: {start: 0.1, end: 0.0, duration: 75%}
budget: {steps: null, episodes: 20000}
