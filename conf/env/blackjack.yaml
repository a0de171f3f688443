# Blackjack-v1, through Gymnasium
defaults:
  - gym
  - _self_
  - override /algo@_global_.algo: q_learning
id: Blackjack-v1
termination: success
