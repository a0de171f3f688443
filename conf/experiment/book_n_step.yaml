# @package _global_
# Sutton and Barto: n-step SARSA on MountainCar
# Each n is judged at an α near its best. The book's figure 7.2 makes the same point for prediction.
defaults:
  - shared/book_mountaincar
  - _self_
  - override /env: mountaincar
  - override /algo: sarsa
hydra:
  sweeper:
    params:
      algo.n_step: 1,2,4,8,16
      algo.alpha: 0.2,0.3,0.5,0.6,0.8,1.0
claims:
  - source: Sutton and Barto, figure 10.3
    says: n = 8 learns sooner than n = 1.
    metric: train_return
    of: {algo.n_step: 8, algo.alpha: 0.3}
    minus: {algo.n_step: 1, algo.alpha: 0.5}
    at_least: 0
  - source: Sutton and Barto, figure 10.4
    says: n = 4 beats n = 1.
    metric: train_return
    of: {algo.n_step: 4, algo.alpha: 0.6}
    minus: {algo.n_step: 1, algo.alpha: 1.0}
    at_least: 0
  - source: Sutton and Barto, figure 10.4
    says: n = 4 beats n = 16.
    metric: train_return
    of: {algo.n_step: 4, algo.alpha: 0.6}
    minus: {algo.n_step: 16, algo.alpha: 0.2}
    at_least: 0
  - source: Sutton and Barto, figure 10.4
    says: n = 4 is no more than 10 steps an episode behind n = 2.
    metric: train_return
    of: {algo.n_step: 4, algo.alpha: 0.6}
    minus: {algo.n_step: 2, algo.alpha: 0.8}
    at_least: -10
  - source: Sutton and Barto, figure 10.4
    says: Nor behind n = 8.
    metric: train_return
    of: {algo.n_step: 4, algo.alpha: 0.6}
    minus: {algo.n_step: 8, algo.alpha: 0.3}
    at_least: -10
reproduce:
  order: 35
  on_request: false
  quick: [seeds=2, budget.episodes=5]
  charts:
    heat_algo.n_step_algo.alpha: Figure 10.4
