"""Stable-Baselines3 with RL Zoo's settings, until its tests of CartPole average 475.

Prints 1 if that happened within the Zoo's 50,000 steps, and 0 if not.
"""

import sys

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env

torch.set_num_threads(1)
seed = int(sys.argv[1])
model = DQN(
    "MlpPolicy",
    "CartPole-v1",
    learning_rate=2.3e-3,
    batch_size=64,
    buffer_size=100_000,
    learning_starts=1000,
    gamma=0.99,
    target_update_interval=10,
    train_freq=256,
    gradient_steps=128,
    exploration_fraction=0.16,
    exploration_final_eps=0.04,
    policy_kwargs={"net_arch": [256, 256]},
    seed=seed,
)
tests = EvalCallback(
    make_vec_env("CartPole-v1", 10, seed=seed + 1000),
    StopTrainingOnRewardThreshold(475),
    n_eval_episodes=10,
    eval_freq=2500,
    verbose=0,
)
model.learn(50_000, tests)
print(int(tests.best_mean_reward >= 475))
