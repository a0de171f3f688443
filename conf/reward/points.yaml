# For MsPacman: points ÷ 20, up to 5, so that a ghost is worth more than a pellet
defaults:
  - default
  - _self_
name: points
scale: 0.05
clip: 5.0
