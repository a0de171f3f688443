# MsPacman, from pixels; algo=hra sees objects instead
defaults:
  - atari
  - _self_
  - override /reward@_global_.reward: points
game: ms_pacman
