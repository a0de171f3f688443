# @package _global_
algo:
  gamma: 1.0
  alpha: 0.5
  epsilon: {start: 0.1, end: 0.0, duration: 50%}
budget: {steps: null, episodes: 1000}
