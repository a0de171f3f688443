# @package _global_
# Thesis, CartPole: stage 3
# Its shuffling of each sampled batch is left out: a random sample is already in random order.
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: survival_bonus
algo: {buffer_size: 10000, batch_size: 64}
readings:
  fit:  # 9 hours for 800 episodes suggests a separate fit for each sample
    batch: []
    each_sample: [algo.batch_size=1, algo.gradient_steps=64, algo.warmup=64]
  penalty:  # whether "only one extra reward" leaves stage 1's −10 on failure
    dropped: []
    kept: [reward.failure=-10]
claims:
  - source: Thesis, chart 15
    says: 95% of tests reach 500.
    metric: eval_truncated
    single_run: true
    at_least: 0.95
  - source: Thesis, chart 17
    says: Training averages 155.
    metric: train_return
    single_run: true
    at_least: 155
reproduce:
  order: 8
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Chart 15
    train_loss: Chart 16
    train_reward: Chart 17
