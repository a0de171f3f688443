# For Snake: +1 for food and −1 for dying
defaults:
  - default
  - _self_
name: sparse
failure: -1.0
