# @package _global_
algo:  # the optimistic start explores enough; random moves would be learned as costs
  epsilon: {start: 0.0}
