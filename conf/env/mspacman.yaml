# MsPacman from pixels
defaults:
  - atari
  - _self_
  - override /reward@_global_.reward: points
game: ms_pacman
