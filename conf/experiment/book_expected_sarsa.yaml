# @package _global_
# Sutton and Barto, figure 6.3: Expected SARSA as α reaches 1
# The book's long runs have 100,000 episodes; these have 10,000.
defaults:
  - override /env: cliff
algo:
  gamma: 1.0
  alpha: 0.5
  epsilon: {kind: constant, start: 0.1}
budget: {steps: null, episodes: 10000}
eval: {metric: train_return}
seeds: 30
hydra:
  sweeper:
    params:
      algo: q_learning,sarsa,expected_sarsa
      algo.alpha: 0.1,0.3,0.5,0.7,0.9,1.0
claims:
  - source: Sutton and Barto, figure 6.3
    says: Expected SARSA doesn't degrade as α reaches 1.
    metric: late_train_return
    of: {algo: expected_sarsa, algo.alpha: 1.0}
    minus: {algo: expected_sarsa, algo.alpha: 0.1}
    at_least: -1
  - source: Sutton and Barto, figure 6.3
    says: SARSA does.
    metric: late_train_return
    of: {algo: sarsa, algo.alpha: 0.1}
    minus: {algo: sarsa, algo.alpha: 1.0}
    at_least: 0
reproduce:
  order: 31
  on_request: false
  quick: [seeds=2, budget.episodes=500]
  charts:
    heat_algo_algo.alpha: Figure 6.3
