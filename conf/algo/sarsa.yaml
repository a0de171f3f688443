# Tabular SARSA
defaults:
  - family: table
  - _self_
name: sarsa
rule: sarsa
