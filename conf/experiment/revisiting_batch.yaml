# @package _global_
# Revisiting Rainbow: the batch size
defaults:
  - shared/revisiting_rainbow
  - _self_
  - override /env: gym
  - override /algo: dqn
hydra:
  sweeper:
    params:
      algo.batch_size: 16,32,64,128
claims:
  - source: Revisiting Rainbow
    says: DQN suffers below a batch of 64.
    metric: normalised_score
    of: {algo.batch_size: [64, 128]}
    minus: {algo.batch_size: [16, 32]}
    at_least: 0
reproduce:
  order: 52
  on_request: true
  quick: [seeds=2, budget.steps=1000, eval.every=500]
  charts:
    sensitivity_algo.batch_size: The batch size
