# @package algo
rule: max  # how a target values the next state: max, double, sarsa, expected, mean, or your own module:function
gamma: 0.99  # discount
alpha: 0.001  # learning rate
alpha_schedule:  # a factor on alpha, starting from 1
  kind: constant  # constant, linear or exponential
  end: 0.01  # the last factor
  duration: 100%  # time to reach the end: a count, or a share of the budget
  decay: null  # exponential only: a factor for each unit of time, in place of duration
  unit: auto  # steps, episodes, updates or seconds; auto: steps, or for a share the budget's unit
exploration: epsilon  # how actions are picked in training: epsilon, softmax, or for a table ucb
epsilon:  # the chance of a random action
  kind: linear  # constant, linear or exponential
  start: 1.0  # the first value; a constant schedule keeps it
  end: 0.05  # the last value
  duration: 20%  # time to reach the end: a count, or a share of the budget
  decay: null  # exponential only: a factor for each unit of time, in place of duration
  unit: auto  # steps, episodes, updates or seconds; auto: steps, or for a share the budget's unit
temperature:  # for softmax: the gap in value that makes an action e times less likely
  kind: exponential  # constant, linear or exponential
  start: 1.0  # the first value; a constant schedule keeps it
  end: 0.01  # the last value
  duration: 50%  # time to reach the end: a count, or a share of the budget
  decay: null  # exponential only: a factor for each unit of time, in place of duration
  unit: auto  # steps, episodes, updates or seconds; auto: steps, or for a share the budget's unit
