# Parallel Q(λ) with layer normalisation; no replay and no target network
defaults:
  - family: rollout
  - _self_
name: pqn
