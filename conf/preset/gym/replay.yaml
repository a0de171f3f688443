# @package _global_
algo:  # on the classic control tasks, this was more reliable than Huber with clipping
  loss: mse
  max_grad_norm: null
