# Multiplied by reward.scale
defaults:
  - default
  - _self_
name: scale
scale: 0.1
