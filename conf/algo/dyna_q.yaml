# Dyna-Q: Q-learning that also learns from a model of the steps it has seen
defaults:
  - family: table
  - _self_
name: dyna_q
family: dyna
planning_steps: 5  # updates from the model, after each real step
outcomes: 64  # the latest ones that the model keeps of each action in each state; the book's, for a world without chance, keeps 1
