env:
  name: cliff
  slippery: false
  max_steps: 1000
algo:
  family: planner
  name: value_iteration
  gamma: 1.0
  tolerance: 1.0e-12
  max_sweeps: 1000000
reward:
  name: default
  step: 0.0
  approach: 0.0
  failure: null
  by_time: false
  bonus: 0.0
  bonus_step: 499
  scale: 1.0
  clip: null
budget:
  steps: 6000
  episodes: null
  seconds: null
  stop_at_return: null
eval:
  episodes: 100
  every: 3000
  unit: steps
  interim_episodes: 10
  epsilon: 0.0
  keep: last
  threshold: null
  metric: eval_return
seed: 0
seeds: 1
device: auto
backend: auto
threads: 1
workers: 1
out: format_1
checkpoint:
  every_seconds: 60.0
mlflow:
  enabled: false
  uri: null
  experiment: rlbench
claims: []
reproduce: null
