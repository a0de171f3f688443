# @package _global_
defaults:
  - thesis_cartpole
  - _self_
readings:
  fit:  # 9 hours for 800 episodes suggests a separate fit for each sample
    batch: []
    each_sample: [algo.batch_size=1, algo.gradient_steps=32, algo.warmup=32]
  sync:  # it says only that this was more than 2 episodes
    every_4: []
    every_10: [algo.target_sync=10]
