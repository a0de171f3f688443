# @package _global_
env: {observation: features}
algo:
  gamma: 0.85
  alpha: 0.002
  alpha_schedule: {kind: linear, end: 0.05}
  epsilon: {end: 0.2, duration: 10%}
budget: {steps: 1000000}
eval: {episodes: 5000, interim_episodes: 100}
