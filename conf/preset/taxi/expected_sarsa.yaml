# @package _global_
algo:
  epsilon: {start: 0.3}
