# @package _global_
# Thesis, CartPole: stage 1
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
claims:
  - source: Thesis, chart 10
    says: Training averages 167.8.
    metric: train_return
    at_least: 151  # within a tenth
    at_most: 185
  - source: Thesis, chart 12
    says: Tests score 130 to 155.
    at_least: 130
    at_most: 155
reproduce:
  order: 6
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    train_reward: Chart 10
    train_loss: Chart 11
    eval_reward: Chart 12
