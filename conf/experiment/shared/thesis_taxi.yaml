# @package _global_
# The thesis's "iteration" must be an episode, since 8,000 steps are too few to learn Taxi. It
# doesn't say when ε is multiplied by 0.99, or where that stops.
defaults:
  - thesis
  - _self_
env: {map: thesis}
algo:
  gamma: 0.9
  alpha_schedule: {kind: exponential, end: 0.0, decay: 0.999, unit: episodes}
  initial_value: 0.0
  epsilon: {kind: exponential, start: 1.0, end: 0.0, decay: 0.99, unit: episodes}
budget: {steps: null, episodes: 8000}
eval: {margin: 0.4}  # a twentieth of the best return
readings:
  epsilon:
    by_episode: []
    by_step: [algo.epsilon.unit=steps]
  floor:
    none: []
    hundredth: [algo.epsilon.end=0.01]
    tenth: [algo.epsilon.end=0.1]
