# A baseline: your own rule (policy=module:function)
defaults:
  - family: baseline
  - _self_
name: fixed
