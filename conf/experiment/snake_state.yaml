# @package _global_
# Snake paper, experiment 1: the state's structure
# Every state feeds the same dense layers.
defaults:
  - shared/snake_paper
  - _self_
  - override /env: snake
  - override /algo: ddqn
  - override /reward: sparse
algo: {conv: []}
hydra:
  sweeper:
    params:
      env.observation: rays,compact,board
claims:
  - source: Snake paper, experiment 1
    says: A simpler state learns better than a detailed one.
    of: {env.observation: rays}
    minus: {env.observation: board}
    at_least: 0
reproduce:
  order: 20
  on_request: false
  quick: [seeds=2, budget.steps=10000, eval.episodes=20]
  charts:
    eval_reward: Evaluations during training
