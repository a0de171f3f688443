# @package _global_
algo: {n_step: 10}
