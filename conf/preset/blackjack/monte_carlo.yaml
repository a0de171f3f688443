# @package _global_
algo:
  alpha: 1/N
  epsilon: {start: 0.2, end: 0.05, duration: 100%}
budget: {steps: null, episodes: 1000000}
