# @package _global_
algo:
  gamma: 0.99
  alpha: 0.5
  initial_value: 5.0
  epsilon: {start: 1.0, end: 0.0, duration: 62.5%}
  temperature: {start: 10.0, end: 0.3}
budget: {steps: null, episodes: 8000}
