# @package _global_
# Snake paper, experiment 3: the learning rate
defaults:
  - shared/snake_paper
  - _self_
  - override /env: snake
  - override /algo: ddqn
  - override /reward: sparse
hydra:
  sweeper:
    params:
      algo.alpha: 0.00001,0.0001,0.001,0.01,0.1
claims:
  - source: Snake paper, experiment 3
    says: Too high a rate overshoots.
    of: {algo.alpha: 0.001}
    minus: {algo.alpha: 0.1}
    at_least: 0
  - source: Snake paper, experiment 3
    says: Too low a rate is too slow.
    of: {algo.alpha: 0.001}
    minus: {algo.alpha: 0.00001}
    at_least: 0
reproduce:
  order: 22
  on_request: false
  quick: [seeds=2, budget.steps=10000, eval.episodes=20]
  charts:
    sensitivity_algo.alpha: The learning rate
