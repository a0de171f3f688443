# As sparse, with +0.01 for every step survived
defaults:
  - default
  - _self_
name: survival
failure: -1.0
step: 0.01
