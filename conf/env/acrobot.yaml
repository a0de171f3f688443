# Acrobot-v1, compiled
defaults:
  - gym
  - _self_
id: Acrobot-v1
termination: success
rescale: false
