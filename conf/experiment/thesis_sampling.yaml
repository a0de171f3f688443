# @package _global_
# Thesis, CartPole: random against consecutive replay samples
# Shuffling a random sample changes nothing, so this is the part of the claim that can be tested.
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      algo.replay: uniform,consecutive
claims:
  - source: Recommendation 3
    says: Shuffled replay samples improve DQN.
    metric: late_eval_return
    of: {algo.replay: uniform}
    minus: {algo.replay: consecutive}
    at_least: 0
reproduce:
  order: 11
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Evaluations during training
