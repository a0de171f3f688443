# For hra
algo.alpha: tag(log, interval(0.02, 1))
algo.gamma: 0.1, 0.3, 0.5, 0.7, 0.85, 0.9, 0.95, 0.99
algo.rule: mean, own
