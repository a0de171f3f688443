# Q-learning that lowers a value more slowly than it raises one
defaults:
  - family: table
  - _self_
name: hysteretic
family: hysteretic
caution: 0.5  # the share of α with which a value falls
