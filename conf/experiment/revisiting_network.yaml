# @package _global_
# Revisiting Rainbow: the network's depth and width
defaults:
  - shared/revisiting_rainbow
  - _self_
  - override /env: gym
  - override /algo: dqn
hydra:
  sweeper:
    params:
      algo.hidden: "[64,64],[128,128],[256,256],[512],[512,512],[512,512,512],[512,512,512,512]"
claims:
  - source: Revisiting Rainbow
    says: Two or three layers beat one or four.
    metric: normalised_score
    of: {algo.hidden: [[512, 512], [512, 512, 512]]}
    minus: {algo.hidden: [[512], [512, 512, 512, 512]]}
    at_least: 0
  - source: Revisiting Rainbow
    says: At least 256 units beat fewer.
    metric: normalised_score
    of: {algo.hidden: [[256, 256], [512, 512]]}
    minus: {algo.hidden: [[64, 64], [128, 128]]}
    at_least: 0
reproduce:
  order: 51
  on_request: true
  quick: [seeds=2, budget.steps=1000, eval.every=500]
  charts:
    environments_ranking: Over all three tasks
