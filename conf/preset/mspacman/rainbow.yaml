# @package _global_
defaults:
  - /preset/atari/rainbow
