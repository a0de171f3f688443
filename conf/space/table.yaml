# For q_learning, sarsa, expected_sarsa and double_q
algo.alpha: tag(log, interval(0.02, 1))
algo.gamma: 0.8, 0.9, 0.95, 0.99, 0.999, 1.0
algo.epsilon.end: tag(log, interval(0.001, 0.3))
