# @package _global_
# Thesis, CartPole: DQN against Double DQN
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      algo: dqn,ddqn
claims:
  - source: Recommendation 7
    says: The Double Q rule speeds up convergence.
    metric: interim_return
    of: {algo: ddqn}
    minus: {algo: dqn}
    at_least: 0
reproduce:
  order: 14
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Evaluations during training
