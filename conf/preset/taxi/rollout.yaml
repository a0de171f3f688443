# @package _global_
defaults:
  - /preset/shared/one_hot
