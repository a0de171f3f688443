# @package _global_
# The thesis gives neither its maze nor its exploration. Chosen: a table of zeros, and 100 for the
# goal. Its score is taken as the mean return of the training episodes.
defaults:
  - thesis
  - _self_
algo:
  gamma: 0.8
  alpha: 0.4
  alpha_schedule: {kind: constant}
  initial_value: 0.0
  epsilon: {kind: constant, start: 0.1}
budget: {steps: null, episodes: 48}
eval: {metric: train_return, margin: 5}
readings:
  maze:
    classic: [env.layout=classic]
    rooms: [env.layout=rooms]
  exploration:
    constant: []  # the textbook's ε of 0.1
    decaying:  # as for its Taxi
      - algo.epsilon.kind=exponential
      - algo.epsilon.start=1.0
      - algo.epsilon.end=0.0
      - algo.epsilon.decay=0.99
      - algo.epsilon.unit=episodes
