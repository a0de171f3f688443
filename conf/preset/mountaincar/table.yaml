# @package _global_
algo:
  gamma: 1.0
  alpha: 0.2
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {start: 0.1, end: 0.0, duration: 50%}
  tiles: {bins: 12}
budget: {steps: 2000000}
