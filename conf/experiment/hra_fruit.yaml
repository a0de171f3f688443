# @package _global_
# Hybrid Reward Architecture against DQN at collecting fruit
# Each has the winner of the same search, 48 candidates on 4 other seeds, as its preset:
#   rlbench tune env=fruit algo=hra budget.steps=500000 (and algo=dqn)
# As in the paper's stronger variants, each of HRA's heads sees only the position and its own site.
defaults:
  - override /env: fruit
seeds: 30
hydra:
  sweeper:
    params:
      algo: hra,dqn
claims:
  - source: van Seijen et al., fruit collection
    says: HRA collects the fruit in fewer steps than DQN.
    metric: eval_efficiency
    of: {algo: hra}
    minus: {algo: dqn}
    at_least: 0
  - source: van Seijen et al., fruit collection
    says: HRA learns sooner than DQN.
    metric: interim_return
    of: {algo: hra}
    minus: {algo: dqn}
    at_least: 0
  - source: Our own aim
    says: HRA comes within 5% of the shortest tour.
    metric: eval_efficiency
    of: {algo: hra}
    at_least: 0.9524
reproduce:
  order: 40
  on_request: false
  quick: [seeds=2, budget.steps=20000, eval.episodes=100]
  charts:
    eval_length: Steps to collect the fruit
