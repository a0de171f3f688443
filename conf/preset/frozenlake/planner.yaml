# @package _global_
algo:
  gamma: 0.99  # at 1, the safest way is so slow that it runs into the time limit
