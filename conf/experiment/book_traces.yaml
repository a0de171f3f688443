# @package _global_
# Sutton and Barto: SARSA(λ) with replacing traces on MountainCar
# The book sweeps α too. Chosen: 0.8.
defaults:
  - shared/book_mountaincar
  - _self_
  - override /env: mountaincar
  - override /algo: sarsa
algo: {alpha: 0.8}
hydra:
  sweeper:
    params:
      algo.trace: 0.0,0.68,0.84,0.92,0.96,0.99,1.0
claims:
  - source: Sutton and Barto, figure 12.10
    says: An intermediate λ beats λ = 0.
    metric: train_return
    of: {algo.trace: 0.92}
    minus: {algo.trace: 0.0}
    at_least: 0
  - source: Sutton and Barto, chapter 12
    says: It also beats λ = 1.
    metric: train_return
    of: {algo.trace: 0.92}
    minus: {algo.trace: 1.0}
    at_least: 0
reproduce:
  order: 37
  on_request: false
  quick: [seeds=2, budget.episodes=5]
  charts:
    sensitivity_algo.trace: Figure 12.10
