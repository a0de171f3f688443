# @package _global_
# Thesis, CartPole: a warm-up before learning
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      algo.warmup: 32,2000
claims:
  - source: Recommendation 6
    says: A warm-up speeds up the search for a good policy.
    metric: interim_return
    of: {algo.warmup: 2000}
    minus: {algo.warmup: 32}
    at_least: 0
reproduce:
  order: 13
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Evaluations during training
