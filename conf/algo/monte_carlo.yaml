# Monte Carlo control, in a table
defaults:
  - family: table
  - shared/monte_carlo
  - _self_
name: monte_carlo
family: monte_carlo
rule: expected  # values only the last state of an episode that a time limit cut short
