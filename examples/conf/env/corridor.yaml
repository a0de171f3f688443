# A corridor of ten cells
defaults:
  - gym
  - _self_
  - override /algo@_global_.algo: q_learning
id: corridor:Corridor-v0
termination: success
