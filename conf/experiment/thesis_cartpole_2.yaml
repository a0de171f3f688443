# @package _global_
# Thesis, CartPole: stage 2
defaults:
  - shared/thesis_stages_1_and_2
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: time_scaled
claims:
  - source: Thesis, chart 13
    says: Tests score above 200.
    single_run: true
    at_least: 200
  - source: Thesis, chart 13
    says: 5 tests in 100 reach 500.
    metric: eval_truncated
    single_run: true
    at_least: 0.05
reproduce:
  order: 7
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Chart 13
    train_reward: Chart 14
