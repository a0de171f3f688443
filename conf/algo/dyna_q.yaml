# Dyna-Q: Q-learning that also learns from a model of the steps it has seen
defaults:
  - family: table
  - shared/dyna
  - _self_
name: dyna_q
family: dyna
