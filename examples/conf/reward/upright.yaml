# For CartPole: leaning costs
defaults:
  - default
  - _self_
name: upright
function: rewards:upright
