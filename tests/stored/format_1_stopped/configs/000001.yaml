env:
  name: cliff
  slippery: false
  max_steps: 1000
algo:
  name: double_q
  rule: double
  gamma: 1.0
  alpha: 0.5
  alpha_schedule:
    kind: constant
    end: 0.01
    duration: 100000
    decay: null
    unit: steps
  epsilon:
    kind: linear
    end: 0.0
    duration: 2000
    decay: null
    unit: steps
    start: 0.1
  family: table
  initial_value: 0.0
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
  function: null
budget:
  steps: 3000
  episodes: null
  seconds: null
  stop_at_return: null
eval:
  episodes: 100
  every: 1000
  unit: steps
  interim_episodes: 10
  epsilon: 0.0
  keep: best
  threshold: null
  metric: eval_return
seed: 0
seeds: 1
device: auto
backend: auto
threads: 1
workers: 1
out: null
checkpoint:
  every_seconds: 60.0
mlflow:
  enabled: false
  uri: null
  experiment: rlbench
claims: []
reproduce: null
launcher: null
