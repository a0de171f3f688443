# @package _global_
# Thesis, Taxi: illegal moves
# They are counted exactly, over every start.
defaults:
  - shared/thesis_taxi
  - _self_
  - override /env: taxi
sweep: {zip: [algo, algo.alpha]}
hydra:
  sweeper:
    params:
      algo: q_learning,sarsa
      algo.alpha: 0.4,0.85
claims:
  - source: Thesis, section 5.2.2
    says: Q-learning makes no illegal moves.
    metric: eval_illegal_moves
    of: {algo: q_learning, algo.alpha: 0.4}
    single_run: true
    at_most: 0.01
  - source: Thesis, section 5.2.2
    says: SARSA makes no illegal moves.
    metric: eval_illegal_moves
    of: {algo: sarsa, algo.alpha: 0.85}
    single_run: true
    at_most: 0.01
reproduce:
  order: 4
  on_request: false
  quick: [seeds=3]
  charts: {}
