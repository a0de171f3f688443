# @package _global_
env: {observation: objects, sticky_actions: 0.0}
algo:
  rule: own
  gamma: 0.9
  alpha: 0.1
  envs: 4
  epsilon: {kind: constant, start: 0.001}
budget: {steps: 2000000}
eval: {episodes: 30, every: 200000, interim_episodes: 5, epsilon: 0.001}
