# @package _global_
# Sutton and Barto: cliff walking
# The book gives no α here. Chosen: 0.5.
defaults:
  - override /env: cliff
algo:
  gamma: 1.0
  alpha: 0.5
  epsilon: {kind: constant, start: 0.1}
budget: {steps: null, episodes: 500}
eval: {metric: train_return}
seeds: 100
hydra:
  sweeper:
    params:
      algo: q_learning,sarsa
claims:
  - source: Sutton and Barto, example 6.6
    says: Q-learning learns the shortest path, worth −13.
    of: {algo: q_learning}
    at_least: -13
  - source: Sutton and Barto, example 6.6
    says: SARSA earns more while it learns.
    metric: late_train_return
    of: {algo: sarsa}
    minus: {algo: q_learning}
    at_least: 0
reproduce:
  order: 30
  on_request: false
  quick: [seeds=3]
  charts:
    train_reward: Example 6.6
