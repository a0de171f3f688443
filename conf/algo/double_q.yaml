# Tabular Double Q-learning
defaults:
  - family: table
  - _self_
name: double_q
rule: double
