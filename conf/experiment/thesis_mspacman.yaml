# @package _global_
# Thesis, MsPacman: Double DQN from pixels
# The thesis trains for 8,000 episodes and evaluates every 45, where an episode is a life, three to a
# game. MsPacman-v0 skipped 2 to 4 frames at random; this skips 3. Its network follows Mnih et al.
# (2013), who have the first two filter sizes here and 256 dense units. It gives no γ, α, batch,
# exploration, sync interval or clipping. Chosen: the usual values for DQN. Nor does it give its third
# filter, or how often it updates. Chosen so that two cores can finish in two hours: the second filter
# again, and every 10 steps. Sixteen games are played at once.
defaults:
  - override /env: mspacman
  - override /algo: ddqn
  - override /reward: clip
env: {frame_size: [110, 80], frame_stack: 1, frame_skip: 3, noop_max: 0}
algo:
  conv: [[32, 8, 4, 0], [64, 4, 2, 0], [64, 4, 2, 0]]
  hidden: [256]
  envs: 16
  loss: mse
  max_grad_norm: null
  buffer_size: 500000
  warmup: 10000
  gamma: 0.99
  alpha: 0.0001
  alpha_schedule: {kind: constant}
  epsilon: {start: 1.0, end: 0.05, duration: 500000, unit: steps}
  batch_size: 32
  train_every: 10
  target_sync: 10000
budget: {steps: null, episodes: 2667}
eval: {every: 15, unit: episodes, episodes: 30, interim_episodes: 1}
claims_in_all: 37
claims:
  - source: Thesis, chart 20
    says: Tests average 2,018, taken as the score of a whole game.
    single_run: true
    at_least: 2018
reproduce:
  order: 17
  on_request: true
  quick: [algo.envs=1, budget.episodes=2, algo.warmup=500, algo.buffer_size=5000, eval.episodes=2, eval.every=1]
  charts:
    train_reward: Chart 18
    train_episode_steps: Chart 19
    eval_reward: Chart 20
    eval_length: Chart 21
