# Tabular Expected SARSA
defaults:
  - family: table
  - _self_
name: expected_sarsa
rule: expected
