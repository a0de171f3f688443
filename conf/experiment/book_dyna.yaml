# @package _global_
# Sutton and Barto: the Dyna maze
# The book reads its counts of episodes off a mean curve. Chosen: each seed's first episode that is
# at most half as long again as its usual late one.
defaults:
  - override /env: maze
  - override /algo: dyna_q
env:
  layout: dyna
  rewards: {step: 0, wall: 0, goal: 1}
  max_steps: 20000
algo:
  gamma: 0.95
  alpha: 0.1
  initial_value: 0.0
  epsilon: {kind: constant, start: 0.1}
budget: {steps: null, episodes: 50}
eval: {metric: interim_return, every: 1, unit: episodes}
seeds: 100
hydra:
  sweeper:
    params:
      algo.planning_steps: 0,5,50
claims:
  - source: Sutton and Barto, figure 8.2
    says: With no planning it takes about 25 episodes to find a near-best path.
    metric: settling_episode
    of: {algo.planning_steps: 0}
    at_least: 17
    at_most: 33
  - source: Sutton and Barto, figure 8.2
    says: With 5 planning steps it takes about 5.
    metric: settling_episode
    of: {algo.planning_steps: 5}
    at_least: 3.3
    at_most: 6.7
  - source: Sutton and Barto, figure 8.2
    says: With 50 it takes about 3.
    metric: settling_episode
    of: {algo.planning_steps: 50}
    at_least: 2
    at_most: 4
reproduce:
  order: 36
  on_request: false
  quick: [seeds=3]
  charts:
    train_episode_steps: Figure 8.2
