# @package _global_
# Revisiting Rainbow: squared loss against Huber's, with Adam
defaults:
  - shared/revisiting_rainbow
  - _self_
  - override /env: gym
  - override /algo: dqn
hydra:
  sweeper:
    params:
      algo.loss: mse,huber
claims:
  - source: Revisiting Rainbow
    says: Squared loss beats Huber's.
    metric: interim_return
    of: {algo.loss: mse}
    minus: {algo.loss: huber}
    at_least: 0
reproduce:
  order: 53
  on_request: true
  quick: [seeds=2, budget.steps=1000, eval.every=500]
  charts:
    eval_reward: Evaluations during training
