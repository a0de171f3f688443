# @package _global_
# For a user's compiled problem. Steps are cheap, and α must fall for the values to settle.
algo:
  alpha: 0.3
  alpha_schedule: {kind: exponential, end: 0.001}
  epsilon: {end: 0.1, duration: 50%}
budget: {steps: 3000000}
