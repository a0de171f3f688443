# @package _global_
# Thesis, CartPole: stage 3
# Its shuffling of each sampled batch is left out: order can't change a mean loss.
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: survival_bonus
algo: {buffer_size: 10000, batch_size: 64}
claims:
  - source: Thesis, chart 15
    says: 95% of tests reach 500.
    metric: eval_truncated
    at_least: 0.9
  - source: Thesis, chart 17
    says: Training averages 155.
    metric: train_return
    at_least: 139.5  # within a tenth
    at_most: 170.5
reproduce:
  order: 8
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    eval_reward: Chart 15
    train_loss: Chart 16
    train_reward: Chart 17
