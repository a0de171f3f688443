# @package _global_
algo:
  alpha: 0.9
  initial_value: 0.0
  epsilon: {duration: 37.5%}
