# @package _global_
# Thesis, CartPole: rewards scaled into [−1, 1]
# A tenth of the first scheme's rewards lies between −1 and 0.1.
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      reward.scale: 1.0,0.1
claims:
  - source: Recommendation 5
    says: "Mapping rewards into [−1, 1] speeds up learning."
    metric: interim_return
    of: {reward.scale: 0.1}
    minus: {reward.scale: 1.0}
    at_least: 0
reproduce:
  order: 12
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Evaluations during training
