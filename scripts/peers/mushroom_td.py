"""Speed baseline: one of MushroomRL's temporal-difference learners. Prints steps a second."""

import argparse
import time

import gymnasium
import numpy as np
from mushroom_rl.algorithms import value
from mushroom_rl.approximators.parametric import LinearApproximator
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import Boltzmann, EpsGreedy
from mushroom_rl.utils import spaces
from mushroom_rl.utils.parameters import ExponentialParameter, Parameter

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("learner", help="such as QLearning, SARSALambda or SARSALambdaContinuous")
parser.add_argument("--trace", type=float)
parser.add_argument("--softmax", action="store_true")
parser.add_argument("--averaging", action="store_true", help="step sizes of 1/N")
parser.add_argument("--steps", type=int, default=100_000)
args = parser.parse_args()


class Bare(Environment):
    """A Gymnasium environment, without its wrappers' cost."""

    def __init__(self, name: str) -> None:
        self.env = gymnasium.make(name).unwrapped
        seen = self.env.observation_space
        states = spaces.Box(seen.low, seen.high) if seen.shape else spaces.Discrete(int(seen.n))
        super().__init__(MDPInfo(states, spaces.Discrete(int(self.env.action_space.n)), 0.99, 200))

    def reset(self, state: None = None) -> np.ndarray:
        return np.atleast_1d(self.env.reset()[0])

    def step(self, action: np.ndarray) -> tuple:
        observation, reward, ended, _, _ = self.env.step(int(action[0]))
        return np.atleast_1d(observation), reward, ended, {}


is_tiled = args.learner.endswith("Continuous")
env = Bare("MountainCar-v0" if is_tiled else "Taxi-v4")
policy = Boltzmann(Parameter(1.0)) if args.softmax else EpsGreedy(Parameter(0.1))
alpha = ExponentialParameter(1.0, 1.0, size=env.info.size) if args.averaging else Parameter(0.2)
traces = [] if args.trace is None else [args.trace]
if is_tiled:
    box = env.info.observation_space
    features = Features(tilings=Tiles.generate(8, [8, 8], box.low, box.high))
    shapes = {"input_shape": (features.size,), "output_shape": (3,), "n_actions": 3}
    parts = LinearApproximator, Parameter(0.2 / 8), args.trace, features, shapes
    agent = value.SARSALambdaContinuous(env.info, policy, *parts)
else:
    agent = getattr(value, args.learner)(env.info, policy, alpha, *traces)
began = time.process_time()
Core(agent, env).learn(n_steps=args.steps, n_steps_per_fit=1, quiet=True)
print(round(args.steps / (time.process_time() - began)))
