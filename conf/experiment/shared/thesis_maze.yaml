# @package _global_
# The thesis gives neither its maze nor its exploration. Chosen: the classic layout, a table of
# zeros, and a constant ε of 0.1. Its score is taken as the mean return of the training episodes.
algo:
  gamma: 0.8
  alpha: 0.4
  alpha_schedule: {kind: constant}
  initial_value: 0.0
  epsilon: {kind: constant, start: 0.1}
budget: {steps: null, episodes: 48}
eval: {metric: train_return}
seeds: 30
