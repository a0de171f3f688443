# For every learner with a table
algo.alpha: tag(log, interval(0.02, 1))
algo.gamma: 0.8, 0.9, 0.95, 0.99, 0.999, 1.0
algo.epsilon.end: tag(log, interval(0.001, 0.3))
algo.temperature.start: tag(log, interval(1.0, 30.0))
algo.temperature.end: tag(log, interval(0.001, 1.0))
algo.ucb: tag(log, interval(0.01, 30.0))
