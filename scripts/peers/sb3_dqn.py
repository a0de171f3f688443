"""Speed baseline: Stable-Baselines3 DQN on `mspacman` or a Gymnasium id. Prints steps a second."""

import argparse
import time

import ale_py  # noqa: F401  (registers the Atari ids)
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("env")
parser.add_argument("--device", default="cpu")
args = parser.parse_args()
clock = time.process_time if args.device == "cpu" else time.perf_counter
torch.set_num_threads(1)
common = {
    "buffer_size": 10_000,
    "learning_starts": 100,
    "batch_size": 32,
    "target_update_interval": 500,
    "device": args.device,
}
if args.env == "mspacman":
    env = VecFrameStack(make_atari_env("MsPacmanNoFrameskip-v4"), 4)
    model, steps = DQN("CnnPolicy", env, train_freq=4, **common), 800
else:
    model = DQN(
        "MlpPolicy", args.env, train_freq=1, policy_kwargs={"net_arch": [12, 12, 12]}, **common
    )
    steps = 3000
model.learn(200)
began = clock()
model.learn(steps, reset_num_timesteps=False)
print(round(steps / (clock() - began)))
