# Double DQN
defaults:
  - family: replay
  - _self_
name: ddqn
rule: double
