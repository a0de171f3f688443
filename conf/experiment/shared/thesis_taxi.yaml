# @package _global_
# The thesis gives no floor for ε. Chosen: none.
env: {map: thesis}
algo:
  gamma: 0.9
  alpha_schedule: {kind: exponential, end: 0.0, decay: 0.999, unit: episodes}
  initial_value: 0.0
  epsilon: {kind: exponential, start: 1.0, end: 0.0, decay: 0.99, unit: episodes}
budget: {steps: null, episodes: 8000}
seeds: 30
