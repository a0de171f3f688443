# @package _global_
# Thesis, maze: the learning rate
defaults:
  - shared/thesis_maze
  - _self_
  - override /env: maze
  - override /algo: q_learning
hydra:
  sweeper:
    params:
      algo.alpha: range(0.1,1.05,0.1)
claims:
  - source: Thesis, chart 2
    says: The score rises with α.
    metric: train_return
    of: {algo.alpha: 0.5}
    minus: {algo.alpha: 0.1}
    at_least: 0
  - source: Thesis, chart 2
    says: It flattens above α 0.5.
    metric: train_return
    of: {algo.alpha: 1.0}
    minus: {algo.alpha: 0.5}
    at_least: -25  # a quarter of the goal's reward
    at_most: 25
reproduce:
  order: 1
  on_request: false
  quick: [seeds=3]
  charts:
    sensitivity_algo.alpha: Chart 2
