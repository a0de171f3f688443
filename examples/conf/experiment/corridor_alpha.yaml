# @package _global_
# Does α matter in the corridor?
defaults:
  - override /env: corridor
budget: {steps: 2000}
eval: {episodes: 1, metric: train_return}
seeds: 10
hydra:
  sweeper:
    params:
      algo.alpha: 0.01,0.5
