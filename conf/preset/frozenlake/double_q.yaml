# @package _global_
algo:
  alpha: 0.1
  epsilon: {start: 0.5, duration: 25000}
