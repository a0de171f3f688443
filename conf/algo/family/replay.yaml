# @package algo
defaults:
  - /algo/shared/learner
  - /algo/shared/network
  - _self_
family: replay
buffer_size: 100000  # transitions kept for replay
warmup: 1000  # steps before learning starts; a default one takes at most half of budget.steps
train_every: 1  # steps between updates
gradient_steps: 1  # updates made every train_every steps
n_step: 1  # rewards summed before bootstrapping
replay: uniform  # how a batch is drawn: uniform, prioritised, or consecutive transitions
priority:  # for prioritised replay
  exponent: 0.5  # 0 is uniform; 1 is in proportion to the error
  correction:  # the exponent of the importance weights: a schedule like epsilon's
    kind: linear  # constant, linear or exponential
    start: 0.4  # the first value
    end: 1.0  # the last value
    duration: 100%  # time to reach the end: a count, or a share of the budget
    decay: null  # exponential only: a factor for each unit of time
    unit: auto  # steps, episodes, updates or seconds; auto: steps, or for a share the budget's unit
target_sync: 500  # interval of copies to the target network; null or 0: no target network
target_sync_unit: steps  # steps, episodes or updates
tau: 1.0  # how far a sync moves the target; for soft updates, try tau=0.005 with target_sync=1
