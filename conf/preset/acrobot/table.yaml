# @package _global_
algo:
  gamma: 0.99
  alpha: 0.1
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {start: 0.1, end: 0.0, duration: 50%}
  tiles:
    bins: [2, 2, 2, 2, 6, 6]
budget: {steps: 2000000}
