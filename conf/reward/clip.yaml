# Clipped to ±1
defaults:
  - default
  - _self_
name: clip
clip: 1.0
