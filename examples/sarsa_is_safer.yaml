# @package _global_
# Is SARSA safer on the cliff?
defaults:
  - override /env: cliff
seeds: auto
budget: {episodes: 500}
hydra:
  sweeper:
    params:
      algo: q_learning,sarsa
claims:
  - source: My lecture notes
    says: SARSA earns more while it learns.
    metric: train_return
    of: {algo: sarsa}
    minus: {algo: q_learning}
    at_least: 0
    margin: 2
  - source: My lecture notes
    says: Q-learning averaged −45.
    metric: train_return
    of: {algo: q_learning}
    single_run: true
    at_least: -45
readings:
  exploration:
    tenth: [algo.epsilon.kind=constant, algo.epsilon.start=0.1]
    none: [algo.epsilon.kind=constant, algo.epsilon.start=0]
  rate:
    half: [algo.alpha=0.5]
    tenth: [algo.alpha=0.1]
