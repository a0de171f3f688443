# MountainCar-v0, through Gymnasium
defaults:
  - gym
  - _self_
id: MountainCar-v0
termination: success
rescale: true
