# @package _global_
algo:
  alpha: 0.1
  epsilon: {start: 0.5, duration: 83.3333%}
