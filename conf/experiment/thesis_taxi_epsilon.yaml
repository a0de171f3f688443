# @package _global_
# Thesis, Taxi: SARSA with and without a decaying ε
# A decay of 1 keeps ε constant.
defaults:
  - shared/thesis_taxi
  - _self_
  - override /env: taxi
  - override /algo: sarsa
algo: {alpha: 0.85}
hydra:
  sweeper:
    params:
      algo.epsilon.start: 0.1,1.0
      algo.epsilon.decay: 0.99,0.999,1.0
claims:
  - source: Recommendation 2
    says: SARSA converges faster when ε decays.
    metric: interim_return
    of: {algo.epsilon.start: 1.0, algo.epsilon.decay: 0.99}
    minus: {algo.epsilon.start: 0.1, algo.epsilon.decay: 1.0}
    at_least: 0
reproduce:
  order: 5
  on_request: false
  quick: [seeds=3]
  charts:
    eval_reward: Evaluations during training
