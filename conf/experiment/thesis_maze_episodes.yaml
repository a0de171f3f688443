# @package _global_
# Thesis, maze: the number of episodes
defaults:
  - shared/thesis_maze
  - _self_
  - override /env: maze
  - override /algo: q_learning
hydra:
  sweeper:
    params:
      budget.episodes: 10,20,30,48,60,90,120,150,180
claims:
  - source: Thesis, chart 4
    says: The score stops growing after 90 episodes.
    metric: late_train_return
    of: {budget.episodes: 180}
    minus: {budget.episodes: 90}
    at_most: 25  # a quarter of the goal's reward
  - source: Thesis, section 5.2.1
    says: The agent learns the shortest path.
    metric: shortfall
    of: {budget.episodes: 180}
    single_run: true
    at_most: 0
reproduce:
  order: 3
  on_request: false
  quick: [seeds=3]
  charts:
    sensitivity_budget.episodes: Chart 4
