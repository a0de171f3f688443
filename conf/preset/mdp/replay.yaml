# @package _global_
defaults:
  - /preset/gym/replay
