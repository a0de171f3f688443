# @package _global_
# Thesis, CartPole: balanced, only positive and only negative rewards
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      reward: fail_penalty,default,penalty_only
claims:
  - source: Recommendation 8
    says: Balanced rewards beat only positive ones.
    metric: late_eval_return
    of: {reward: fail_penalty}
    minus: {reward: default}
    at_least: 0
  - source: Recommendation 8
    says: Balanced rewards beat negative ones.
    metric: late_eval_return
    of: {reward: fail_penalty}
    minus: {reward: penalty_only}
    at_least: 0
reproduce:
  order: 15
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Evaluations during training
