env:
  name: cliff
  slippery: false
  max_steps: 1000
algo:
  name: ddqn
  rule: double
  gamma: 0.95
  alpha: 0.01
  alpha_schedule:
    kind: linear
    end: 0.02
    duration: 200000
    decay: null
    unit: steps
  epsilon:
    kind: linear
    end: 0.05
    duration: 100000
    decay: null
    unit: steps
    start: 1.0
  hidden:
  - 32
  conv: null
  dueling: false
  quantiles: 1
  layer_norm: false
  batch_size: 64
  loss: mse
  huber_delta: 1.0
  max_grad_norm: null
  adam_epsilon: 1.0e-08
  envs: 1
  mixed_precision: auto
  family: replay
  buffer_size: 200
  warmup: 50
  train_every: 8
  gradient_steps: 1
  n_step: 1
  replay: uniform
  priority:
    exponent: 0.5
    correction:
      kind: linear
      end: 1.0
      duration: 100000
      decay: null
      unit: steps
      start: 0.4
  target_sync: 1000
  target_sync_unit: steps
  tau: 1.0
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
  keep: best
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
