# @package _global_
algo:  # an update in torch costs far more than a compiled one, so there are fewer
  gamma: 0.99
  huber_delta: 30.0  # values reach 100
  alpha_schedule: {duration: 100000}
  epsilon: {duration: 10000}
  buffer_size: 100000
  envs: 8
  target_sync: 500
budget: {steps: 100000}
