# @package _global_
env: {observation: sites}
algo:  # as in the paper, it learns from random play
  focus: true
  gamma: 0.1
  alpha: 0.021
  epsilon: {kind: constant, start: 1.0}
budget: {steps: 500000}
eval: {episodes: 50000, interim_episodes: 200}
