# @package _global_
eval: {metric: eval_efficiency}
