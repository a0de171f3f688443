# @package _global_
algo:
  gamma: 1.0
  alpha: 0.2
  epsilon: {start: 0.1, end: 0.0, duration: 80%}
budget: {steps: null, episodes: 3000}
