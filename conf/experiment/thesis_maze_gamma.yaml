# @package _global_
# Thesis, maze: the discount
defaults:
  - shared/thesis_maze
  - _self_
  - override /env: maze
  - override /algo: q_learning
hydra:
  sweeper:
    params:
      algo.gamma: range(0.0,1.05,0.1)
claims:
  - source: Thesis, chart 3
    says: γ up to 0.5 scores worse than γ from 0.7.
    metric: train_return
    of: {algo.gamma: [0.7, 0.8, 0.9, 1.0]}
    minus: {algo.gamma: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]}
    at_least: 0
reproduce:
  order: 2
  on_request: false
  quick: [seeds=3]
  charts:
    sensitivity_algo.gamma: Chart 3
