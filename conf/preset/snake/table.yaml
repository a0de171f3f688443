# @package _global_
env: {observation: compact}
algo:
  gamma: 0.95
  alpha: 0.05
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {end: 0.0, duration: 50%}
budget: {steps: 3000000}
eval: {episodes: 1000, interim_episodes: 50}
