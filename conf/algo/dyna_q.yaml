# Dyna-Q: Q-learning that also learns from a model of the steps it has seen
defaults:
  - family: table
  - _self_
name: dyna_q
family: dyna
planning_steps: 5  # updates from the model, after each real step
