# @package _global_
# Snake paper, experiment 2: the reward scheme
defaults:
  - shared/snake_paper
  - _self_
  - override /env: snake
  - override /algo: ddqn
  - override /reward: sparse
hydra:
  sweeper:
    params:
      reward: sparse,distance,survival
claims:
  - source: Snake paper, experiment 2
    says: Rewards that are too rare make learning hard.
    metric: interim_return
    of: {reward: distance}
    minus: {reward: sparse}
    at_least: 0
  - source: Snake paper, experiment 2
    says: Rewards that are too frequent add noise that hurts.
    of: {reward: sparse}
    minus: {reward: survival}
    at_least: 0
reproduce:
  order: 21
  on_request: false
  quick: [seeds=2, budget.steps=10000, eval.episodes=20]
  charts:
    eval_reward: Evaluations during training
