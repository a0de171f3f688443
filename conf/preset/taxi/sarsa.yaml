# @package _global_
algo:  # SARSA learns the cost of its own random moves, so it does best with few
  alpha: 0.2
  epsilon: {start: 0.01}
