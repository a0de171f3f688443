# @package _global_
env: {observation: sites}
algo:  # as in the paper, it learns from random play
  focus: true
  gamma: 0.2
  alpha: 1.0
  epsilon: {kind: constant, start: 1.0}
budget: {steps: 100000}
eval: {episodes: 50000, interim_episodes: 200}
