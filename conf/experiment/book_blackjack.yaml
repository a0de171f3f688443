# @package _global_
# Sutton and Barto: Blackjack by Monte Carlo control
# The book uses exploring starts. Chosen: ε-greedy play, since a game can't start where we like.
defaults:
  - override /env: blackjack
  - override /algo: monte_carlo
eval: {episodes: 200000}
seeds: 30
claims:
  - source: Sutton and Barto, example 5.3
    says: Monte Carlo control comes within 0.01 of the best policy's −0.043.
    at_least: -0.053
reproduce:
  order: 33
  on_request: false
  quick: [seeds=2, budget.episodes=20000, eval.episodes=2000]
  charts:
    policy_no_usable_ace: Figure 5.2, with no usable ace
    policy_usable_ace: Figure 5.2, with a usable ace
