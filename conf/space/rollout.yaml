# For pqn
algo.alpha: tag(log, interval(1e-4, 1e-2))
algo.gamma: 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998
algo.trace: interval(0, 0.95)
algo.epsilon.end: tag(log, interval(0.01, 0.3))
