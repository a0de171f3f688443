# @package _global_
algo:  # whole returns are noisy, so it needs small steps and many episodes
  alpha: 0.02
  epsilon: {start: 0.3, end: 0.05, duration: 90%}
budget: {steps: null, episodes: 200000}
