# @package _global_
algo:
  alpha: 0.2
