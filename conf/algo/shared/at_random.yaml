# @package _global_
eval: {epsilon: 1.0}
