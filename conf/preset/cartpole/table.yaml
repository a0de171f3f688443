# @package _global_
algo:
  gamma: 0.99
  alpha: 0.4
  alpha_schedule: {kind: linear, end: 0.02}
  epsilon: {start: 0.1, end: 0.0, duration: 50%}
  tiles:  # the two speeds have no bounds of their own
    bins: [1, 2, 4, 4]
    bounds: [[-2.4, 2.4], [-3, 3], [-0.21, 0.21], [-3, 3]]
budget: {steps: 1000000}
