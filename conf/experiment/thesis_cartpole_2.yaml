# @package _global_
# Thesis, CartPole: stage 2
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: time_scaled
claims:
  - source: Thesis, chart 13
    says: Tests score above 200.
    at_least: 200
  - source: Thesis, chart 13
    says: 5 tests in 100 reach 500.
    metric: eval_truncated
    at_least: 0.02
    at_most: 0.11
reproduce:
  order: 7
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Chart 13
    train_reward: Chart 14
