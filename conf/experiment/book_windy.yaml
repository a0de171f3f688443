# @package _global_
# Sutton and Barto: the windy gridworld
defaults:
  - override /env: windy
  - override /algo: sarsa
algo:
  gamma: 1.0
  alpha: 0.5
  epsilon: {kind: constant, start: 0.1}
budget: {steps: 8000, episodes: null}
seeds: 100
claims:
  - source: Sutton and Barto, example 6.5
    says: The shortest episode has 15 steps.
    metric: optimal_return
    at_least: -15
    at_most: -15
  - source: Sutton and Barto, example 6.5
    says: By 8,000 steps, SARSA's episodes average about 17 steps while it explores.
    metric: late_train_return
    at_least: -19
    at_most: -15
reproduce:
  order: 34
  on_request: false
  quick: [seeds=3]
  charts:
    values: Example 6.5
