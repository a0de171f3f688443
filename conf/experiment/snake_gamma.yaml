# @package _global_
# Snake paper, experiment 4: the discount
defaults:
  - shared/snake_paper
  - _self_
  - override /env: snake
  - override /algo: ddqn
  - override /reward: sparse
hydra:
  sweeper:
    params:
      algo.gamma: 0.5,0.9,0.97,0.999
claims:
  - source: Snake paper, experiment 4
    says: Too high a discount hurts.
    of: {algo.gamma: [0.9, 0.97]}
    minus: {algo.gamma: 0.999}
    at_least: 0
  - source: Snake paper, experiment 4
    says: Too low a discount hurts.
    of: {algo.gamma: [0.9, 0.97]}
    minus: {algo.gamma: 0.5}
    at_least: 0
reproduce:
  order: 23
  on_request: false
  quick: [seeds=2, budget.steps=10000, eval.episodes=20]
  charts:
    sensitivity_algo.gamma: The discount
