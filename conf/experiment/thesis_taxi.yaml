# @package _global_
# Thesis, Taxi: SARSA against Q-learning
# The thesis gave Q-learning α 0.4 and SARSA α 0.85. Both get both here, since the comparison is
# otherwise of two things at once.
defaults:
  - shared/thesis_taxi
  - _self_
  - override /env: taxi
eval: {exact: false, episodes: 100}  # its tests were samples, and may have been lucky
readings:
  test:  # its length isn't given
    of_100: []  # as for its CartPole
    of_10: [eval.episodes=10]
hydra:
  sweeper:
    params:
      algo: q_learning,sarsa
      algo.alpha: 0.4,0.85
claims:
  - source: Thesis, chart 7
    says: Q-learning scores about 8.9.
    of: {algo: q_learning, algo.alpha: 0.4}
    single_run: true
    at_least: 8.85
  - source: Thesis, chart 7
    says: SARSA scores about 7.4.
    of: {algo: sarsa, algo.alpha: 0.85}
    single_run: true
    at_least: 7.35
  - source: Thesis, charts 5 to 7
    says: Q-learning beats SARSA.
    of: {algo: q_learning, algo.alpha: 0.4}
    minus: {algo: sarsa, algo.alpha: 0.85}
    at_least: 0
  - source: Thesis, chart 9
    says: Q-learning's longest trips take 15 or 16 steps.
    metric: eval_longest
    of: {algo: q_learning, algo.alpha: 0.4}
    single_run: true
    at_most: 16
  - source: Thesis, chart 8
    says: SARSA's longest trips take 20 steps.
    metric: eval_longest
    of: {algo: sarsa, algo.alpha: 0.85}
    single_run: true
    at_most: 20
reproduce:
  order: 4
  on_request: false
  quick: [seeds=3]
  charts:
    eval_reward: Charts 5 and 6
    ranking: Chart 7
    eval_length: Charts 8 and 9
