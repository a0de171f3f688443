# @package algo
defaults:
  - /algo/shared/learner
  - /algo/shared/network
  - _self_
family: rollout
envs: 16
layer_norm: true
loss: mse
batch_size: 128
rollout: 32  # steps of each environment between rounds of updates
epochs: 4  # passes over each rollout
trace: 0.65  # λ: 0 bootstraps after one step, 1 only at the rollout's end
