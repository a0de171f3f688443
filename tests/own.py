"""Users' functions, sound and faulty."""

from fractions import Fraction

import numpy as np
import torch
from torch import nn

WEIGHT = 1.0


def weighted(observation, action, reward, next_observation, terminated):
    return WEIGHT * reward


def silent(observation, action, reward, next_observation, terminated):
    pass


def halved(observation, action, reward, next_observation, terminated):
    return -10.0 if terminated else reward / 2


def halved_slowly(observation, action, reward, next_observation, terminated):
    return -10.0 if terminated else float(Fraction(reward) / 2)


def fatal_fare(observation, action, reward, next_observation, terminated):
    return reward * 1e308 if terminated else reward


def broken(observation, action, reward, next_observation, terminated):
    return 1 // (action - action)


def digits(observation, action, reward, next_observation, terminated):
    return 100 * (observation - 1) + 10 * next_observation + action


def out_of_range(observation, action, reward, next_observation, terminated):
    return observation[4]


def leaning(observation, action, reward, next_observation, terminated):
    return -abs(next_observation[2])


def double(online, target, epsilon):
    return target[online.argmax()]


def expected(online, target, epsilon):
    return (1 - epsilon) * target.max() + epsilon * target.mean()


def spread(online, target, epsilon):
    return (target - target.min()).sum()


def far(observation, action, reward, next_observation, terminated):
    return np.abs(next_observation - observation) + np.sign(action - 2) + np.square(action)


def confident(online, target, epsilon):
    share = target.max() / target.sum()
    return target.max() * share if share > 0 else 0.0


def assorted(online, target, epsilon):
    x = min(np.max(target) - np.min(online) - 0.7, 1.5)
    rounded = np.floor(x) + 2 * np.ceil(x) + np.rint(x) + np.trunc(x) + np.sign(x) + np.isfinite(x)
    grown = np.exp(x) + np.expm1(x) + np.square(x) + np.power(x, 3) + np.isinf(x)
    return target.min() / 2 + rounded + grown + np.sqrt(np.abs(x)) + np.log1p(np.fabs(x))


class Dense(nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.layer, self.scale = nn.Linear(shape[0], outputs), nn.Parameter(torch.tensor(2.0))
        self.unused = nn.Linear(1, 1)

    def forward(self, x):
        return self.scale * self.layer(x)


def too_wide(shape, outputs):
    return nn.Linear(shape[0], outputs + 1)


def forgetful(shape, outputs):
    return nn.Sequential(nn.Dropout(), nn.Linear(shape[0], outputs))


def first_input(observation, action, reward, next_observation, terminated):
    return next_observation[0]


def levers(observation):
    return [1, 6]


def last_allowed(observation, mask):
    return np.flatnonzero(mask)[-1]


def along_the_cliff(state):
    return 0 if state >= 36 else 2 if state % 12 == 11 else 1


def always_two(observation):
    return 2


def fickle(observation):
    return np.random.default_rng().integers(2)


def two_layers(shape, outputs):
    return nn.Sequential(nn.Linear(shape[0], 5), nn.Tanh(), nn.Linear(5, outputs))


def if_hot(observation):
    return int(observation[0] >= 70.1)
