# Your own reset and step functions, compiled (env.module)
defaults:
  - override /algo@_global_.algo: dqn
name: own
module: ???  # that has them, such as inventory for inventory.py
kwargs: {}  # their settings, such as env.kwargs.capacity=30
mask: true  # heed the module's mask function, if it has one
rescale: auto  # for networks; auto: scale the inputs that are very large or small; false: don't
termination: failure  # what reaching a terminal state means to reward.failure: failure or success
max_steps: null  # null: the module's max_steps, or else 10,000
compiled: true  # false: run the functions in Python, as for a debugger
