# @package _global_
algo:  # at a high rate, one table can write off a good move that the other never corrects
  alpha: 0.2
  epsilon: {start: 0.3}
