# For dqn, ddqn and rainbow
algo.alpha: tag(log, interval(1e-4, 1e-2))
algo.gamma: 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.998
algo.target_sync: tag(log, interval(100, 10000))
algo.batch_size: 32, 64, 128
algo.n_step: 1, 3, 5
algo.epsilon.end: tag(log, interval(0.01, 0.3))
algo.loss: mse, huber
