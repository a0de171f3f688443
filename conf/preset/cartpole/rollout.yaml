# @package _global_
algo:
  alpha: 0.002
  alpha_schedule: {kind: linear, end: 0.02, duration: 300000}
  epsilon: {end: 0.05, duration: 50000}
  envs: 32
  trace: 0.9
budget: {steps: 300000}
eval: {keep: best, interim_episodes: 30}
