# @package _global_
# Sutton and Barto, figure 6.5: maximisation bias
# The book gives the second state “many” actions. Chosen: ten, and the first state's two ways get
# five each. An episode of two steps went the wrong way.
defaults:
  - override /env: bias
algo:
  gamma: 1.0
  alpha: 0.1
  epsilon: {kind: constant, start: 0.1}
budget: {steps: null, episodes: 300}
eval: {metric: train_return}
seeds: 300
hydra:
  sweeper:
    params:
      algo: q_learning,double_q
claims:
  - source: Sutton and Barto, figure 6.5
    says: Q-learning goes the wrong way far more often than the 5% that ε forces.
    metric: detour_rate
    of: {algo: q_learning}
    at_least: 0.2
  - source: Sutton and Barto, figure 6.5
    says: Double Q-learning doesn't.
    metric: detour_rate
    of: {algo: double_q}
    at_most: 0.2
reproduce:
  order: 32
  on_request: false
  quick: [seeds=3]
  charts:
    train_episode_steps: Figure 6.5
