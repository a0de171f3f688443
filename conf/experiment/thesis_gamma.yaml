# @package _global_
# Thesis, CartPole: the discount
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      algo.gamma: 0.5,0.8,0.9,0.95,0.99,0.999,1.0
claims:
  - source: Recommendation 9
    says: γ from 0.9 to 0.99 beats lower values.
    metric: late_eval_return
    of: {algo.gamma: [0.9, 0.95, 0.99]}
    minus: {algo.gamma: [0.5, 0.8]}
    at_least: 0
  - source: Recommendation 9
    says: It also beats higher values.
    metric: late_eval_return
    of: {algo.gamma: [0.9, 0.95, 0.99]}
    minus: {algo.gamma: [0.999, 1.0]}
    at_least: 0
reproduce:
  order: 16
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    sensitivity_algo.gamma: The discount
