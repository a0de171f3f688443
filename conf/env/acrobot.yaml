# Acrobot-v1, through Gymnasium
defaults:
  - gym
  - _self_
id: Acrobot-v1
termination: success
