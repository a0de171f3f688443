# @package _global_
# Thesis, CartPole: what made stage 3 differ from stage 1
# Stage 3 changed the reward, the buffer and the batch together. The default reward is stage 3's
# without its bonus.
defaults:
  - shared/thesis_cartpole
  - _self_
  - override /env: cartpole
  - override /algo: dqn
  - override /reward: fail_penalty
hydra:
  sweeper:
    params:
      reward: fail_penalty,default,survival_bonus
      algo.buffer_size: 2000,10000
      algo.batch_size: 32,64
claims:
  - source: Thesis, section 5.2.3
    says: Stage 3 beats stage 1.
    metric: late_eval_return
    of: {reward: survival_bonus, algo.buffer_size: 10000, algo.batch_size: 64}
    minus: {reward: fail_penalty, algo.buffer_size: 2000, algo.batch_size: 32}
    at_least: 0
  - source: Ablation
    says: Its reward scheme helps.
    metric: late_eval_return
    of: {reward: survival_bonus}
    minus: {reward: fail_penalty}
    at_least: 0
  - source: Ablation
    says: Its larger buffer helps.
    metric: late_eval_return
    of: {algo.buffer_size: 10000}
    minus: {algo.buffer_size: 2000}
    at_least: 0
  - source: Ablation
    says: Its larger batch helps.
    metric: late_eval_return
    of: {algo.batch_size: 64}
    minus: {algo.batch_size: 32}
    at_least: 0
  - source: Recommendation 1
    says: A reward for reaching the goal improves learning.
    metric: late_eval_return
    of: {reward: survival_bonus}
    minus: {reward: default}
    at_least: 0
  - source: Recommendation 1
    says: It also speeds learning up.
    metric: interim_return
    of: {reward: survival_bonus}
    minus: {reward: default}
    at_least: 0
reproduce:
  order: 9
  on_request: false
  quick: [seeds=2, budget.episodes=100]
  charts:
    ranking: Every combination
    sensitivity_reward: The reward scheme
