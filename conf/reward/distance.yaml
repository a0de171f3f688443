# As sparse, with ±0.1 for a step toward or away from the food
defaults:
  - default
  - _self_
name: distance
failure: -1.0
approach: 0.1
