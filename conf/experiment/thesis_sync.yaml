# @package _global_
# Thesis, CartPole: one network or two, and how often to sync them
# An interval of 0 means one network.
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      algo.target_sync: 0,1,2,4,8,16
claims:
  - source: Thesis, chart 11
    says: The loss is calmer with two networks than with one.
    metric: loss_swing
    of: {algo.target_sync: 0}
    minus: {algo.target_sync: 4}
    at_least: 0
    margin: 0.035  # a tenth of the usual swing
  - source: Thesis, section 5.2.3
    says: Syncing every 2 episodes learns worse than every 4.
    metric: late_eval_return
    of: {algo.target_sync: 4}
    minus: {algo.target_sync: 2}
    at_least: 0
  - source: Recommendation 4
    says: Sync no more often than every 4 episodes.
    metric: late_eval_return
    of: {algo.target_sync: [4, 8, 16]}
    minus: {algo.target_sync: [1, 2]}
    at_least: 0
reproduce:
  order: 10
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    sensitivity_algo.target_sync: The sync interval
    train_loss: The loss
