# @package _global_
algo:
  gamma: 1.0
  alpha: 0.1
  alpha_schedule: {kind: exponential, end: 0.02, duration: 300000, unit: episodes}
  epsilon: {end: 0.05, duration: 250000, unit: episodes}
budget: {steps: null, episodes: 300000}
eval: {episodes: 50000, interim_episodes: 1000}
