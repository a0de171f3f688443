# @package _global_
algo:
  gamma: 0.95
  alpha: 1.0
  epsilon: {end: 0.0, duration: 100%}
budget: {steps: 30000000}
