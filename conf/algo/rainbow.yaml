# Double DQN with prioritised replay, n-step returns, dueling heads and quantiles
defaults:
  - family: replay
  - _self_
name: rainbow
rule: double
replay: prioritised
n_step: 3
dueling: true
quantiles: 16
