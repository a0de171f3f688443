# @package _global_
# The book's agent: 8 tilings of 8 by 8, and no ε, since values of 0 are optimistic. It is scored on its
# first 50 episodes. The book has no time limit. Chosen: 5,000 steps. Our α is the book's times 8.
env: {max_steps: 5000}
algo:
  gamma: 1.0
  alpha_schedule: {kind: constant}
  epsilon: {kind: constant, start: 0.0}
  tiles: {tilings: 8, bins: 8}
budget: {steps: null, episodes: 50}
eval: {metric: train_return, every: null, episodes: 5}
seeds: 100
