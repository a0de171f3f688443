# Gymnasium's CartPole, compiled
defaults:
  - override /algo@_global_.algo: dqn
name: cartpole
version: v1  # v0 stops after 200 steps, v1 after 500
max_steps: null  # null: the version's own
