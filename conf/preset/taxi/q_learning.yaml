# @package _global_
algo:
  alpha: 0.7
  initial_value: 20.0  # a delivery's reward, so every action looks worth trying
  epsilon: {duration: 1000}
