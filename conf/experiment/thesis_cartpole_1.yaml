# @package _global_
# Thesis, CartPole: stage 1
defaults:
  - shared/thesis_stages_1_and_2
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
claims:
  - source: Thesis, chart 10
    says: Training averages 167.8.
    metric: train_return
    single_run: true
    at_least: 167.8
  - source: Thesis, chart 12
    says: Tests score 130 to 155.
    single_run: true
    at_least: 130
reproduce:
  order: 6
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    train_reward: Chart 10
    train_loss: Chart 11
    eval_reward: Chart 12
