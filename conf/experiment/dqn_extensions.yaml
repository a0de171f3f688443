# @package _global_
# Do Double Q, n-step returns, prioritised replay and dueling help across the classic tasks?
# Every combination of the four, on each task's tuned DQN. With the usual budgets they would all end
# near the ceiling, so this asks how well they do over a short one.
defaults:
  - override /algo: dqn
budget: {steps: 50000}
eval: {metric: interim_return, episodes: 20, interim_episodes: 5}
seeds: 30
hydra:
  sweeper:
    params:
      env: cartpole,acrobot,mountaincar
      algo.rule: max,double
      algo.n_step: 1,3
      algo.replay: uniform,prioritised
      algo.dueling: false,true
