# @package _global_
# Revisiting Rainbow: DQN with one addition at a time
defaults:
  - shared/revisiting_rainbow
  - _self_
  - override /env: gym
  - override /algo: dqn
sweep:
  zip:
    - [env.id, env.max_steps, algo.alpha]
    - [algo.rule, algo.replay, algo.dueling, algo.n_step]
hydra:
  sweeper:
    params:
      algo.rule: max,double,max,max,max
      algo.replay: uniform,uniform,prioritised,uniform,uniform
      algo.dueling: false,false,false,true,false
      algo.n_step: 1,1,1,1,3
claims:
  - source: Revisiting Rainbow
    says: Double Q helps in aggregate.
    metric: normalised_score
    of: {algo.rule: double}
    minus: {algo.rule: max, algo.replay: uniform, algo.dueling: false, algo.n_step: 1}
    at_least: 0
  - source: Revisiting Rainbow
    says: Prioritised replay helps in aggregate.
    metric: normalised_score
    of: {algo.replay: prioritised}
    minus: {algo.rule: max, algo.replay: uniform, algo.dueling: false, algo.n_step: 1}
    at_least: 0
  - source: Revisiting Rainbow
    says: Dueling helps in aggregate.
    metric: normalised_score
    of: {algo.dueling: true}
    minus: {algo.rule: max, algo.replay: uniform, algo.dueling: false, algo.n_step: 1}
    at_least: 0
  - source: Revisiting Rainbow
    says: Three-step returns help in aggregate.
    metric: normalised_score
    of: {algo.n_step: 3}
    minus: {algo.rule: max, algo.replay: uniform, algo.dueling: false, algo.n_step: 1}
    at_least: 0
reproduce:
  order: 50
  on_request: true
  quick: [seeds=2, budget.steps=1000, eval.every=500]
  charts:
    environments_ranking: Over all three tasks
