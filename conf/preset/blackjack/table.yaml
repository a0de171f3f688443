# @package _global_
algo:
  gamma: 1.0
  alpha: 0.1
  alpha_schedule: {kind: exponential, end: 0.02}
  epsilon: {end: 0.05, duration: 83.3333%}
budget: {steps: null, episodes: 300000}
eval: {episodes: 50000, interim_episodes: 1000}
