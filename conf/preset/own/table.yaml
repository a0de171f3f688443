# @package _global_
defaults:
  - /preset/shared/own_table
