# @package _global_
# The DQN of Obando-Ceron and Castro (2021), from their published configs. Ours differs in its first
# weights, and doesn't rescale CartPole's speeds. A run is scored by its evaluations during training.
env: {id: CartPole-v1, rescale: true}
algo:
  hidden: [512, 512]
  gamma: 0.99
  n_step: 1
  alpha: 0.001
  alpha_schedule: {kind: constant}
  adam_epsilon: 0.0003125
  epsilon: {kind: constant, start: 0.01}
  loss: huber
  max_grad_norm: null
  batch_size: 128
  buffer_size: 50000
  warmup: 500
  train_every: 4
  target_sync: 100
budget: {steps: 30000}
eval: {metric: interim_return, every: 1000, episodes: 20, interim_episodes: 3}
seeds: 100
claims_in_all: 10
sweep: {zip: [env.id, env.max_steps, algo.alpha]}
hydra:
  sweeper:
    params:
      env.id: CartPole-v1,Acrobot-v1,MountainCar-v0
      env.max_steps: 200,500,600
      algo.alpha: 0.001,0.001,0.01
