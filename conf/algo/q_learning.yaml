# Tabular Q-learning
defaults:
  - family: table
  - _self_
name: q_learning
