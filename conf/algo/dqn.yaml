# Deep Q-network; algo.target_sync=null drops the target network
defaults:
  - family: replay
  - _self_
name: dqn
