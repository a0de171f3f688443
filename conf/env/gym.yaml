# Any Gymnasium environment with discrete actions (env.id)
defaults:
  - override /algo@_global_.algo: dqn
name: gym
id: ???  # a registered id such as LunarLander-v3 or module:Name-v0, or your own module:Class or module:factory
kwargs: {}  # for its constructor, such as env.kwargs.natural=true
wrappers: []  # applied in order: each is module:Wrapper, or {wrapper:module:Wrapper,keyword:value}
info: []  # keys of its info to add up over each evaluation episode; each gives a result, eval_KEY
mask: true  # heed its action mask, if it gives one
rescale: auto  # for networks; auto: scale the inputs that are very large or small; true: map each bounded one onto [−1, 1]; false: neither
termination: failure  # what reaching a terminal state means to reward.failure: failure or success
max_steps: null  # null: the environment's own limit, or else 10,000
table: true  # use its table P in its place, if that agrees with its step
compiled: true  # use that table, or our own Acrobot, MountainCar and Blackjack; false: always its Python code
