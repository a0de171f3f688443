# @package _global_
# Sized for minutes on a CPU. experiment=mspacman_long and mspacman_gpu go further.
algo:
  conv: [[32, 5, 5, 0], [64, 5, 5, 0]]
  hidden: [256]
  gamma: 0.97
  alpha: 0.00025
  adam_epsilon: 0.00015
  batch_size: 32
  epsilon: {end: 0.01, duration: 10%}
budget: {steps: 100000}
eval: {episodes: 30, every: 25000, interim_episodes: 5, epsilon: 0.001}
