# @package _global_
algo:
  alpha: 0.002
  alpha_schedule: {kind: linear, end: 0.005}
  epsilon: {end: 0.1, duration: 15%}
  envs: 32
  trace: 0.95
budget: {steps: 300000}
eval: {interim_episodes: 30}
