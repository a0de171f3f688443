# @package _global_
# Snake paper: its four algorithms on equal terms
# Q-learning (max), SARSA, Expected SARSA and Double DQN get the same network, inputs, replay and
# budget, so only the target rule differs. With slip, one move in twenty goes sideways.
defaults:
  - shared/snake_paper
  - _self_
  - override /env: snake
  - override /algo: ddqn
  - override /reward: sparse
hydra:
  sweeper:
    params:
      algo.rule: max,sarsa,expected,double
      env.slip: 0.0,0.05
claims:
  - source: Snake paper, abstract
    says: Double DQN beats Q-learning where moves are uncertain.
    of: {algo.rule: double, env.slip: 0.05}
    minus: {algo.rule: max, env.slip: 0.05}
    at_least: 0
  - source: Snake paper, abstract
    says: Double DQN beats SARSA where moves are uncertain.
    of: {algo.rule: double, env.slip: 0.05}
    minus: {algo.rule: sarsa, env.slip: 0.05}
    at_least: 0
  - source: Snake paper, abstract
    says: Double DQN beats Expected SARSA where moves are uncertain.
    of: {algo.rule: double, env.slip: 0.05}
    minus: {algo.rule: expected, env.slip: 0.05}
    at_least: 0
  - source: Snake paper, abstract
    says: It beats the three where only the food is random.
    of: {algo.rule: double, env.slip: 0.0}
    minus: {algo.rule: [max, sarsa, expected], env.slip: 0.0}
    at_least: 0
reproduce:
  order: 24
  on_request: false
  quick: [seeds=2, budget.steps=10000, eval.episodes=20]
  charts:
    ranking: Food eaten
