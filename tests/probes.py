"""Tiny environments whose right answers are known. Use as `env.id=probes:Name-v0`."""

import itertools
import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


def is_of_the_check(seed):
    return seed >= 2**32 - 2**16


def register(limit):
    def decorate(cls):
        gymnasium.register(f"{cls.__name__}-v0", cls, max_episode_steps=limit)
        return cls

    return decorate


class Probe(gymnasium.Env):
    """Starts in state 0. Subclasses say where a step leads and how a state looks."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return self.look(), {}

    def look(self):
        return self.state

    def step(self, action):
        assert self.action_space.contains(action)
        reward, ended = self.move(action)
        return self.look(), reward, ended, False, {}


@register(5)
class Loop(Probe):
    def move(self, action):
        return 1.0, False


@register(3)
class AB(Probe):
    def move(self, action):
        reward, self.state = float(self.state), 1
        return reward, False


@register(30)
class Spy(Probe):
    """A noisy corridor that records everything."""

    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(5)
    seeds, steps = [], []

    def reset(self, *, seed=None, options=None):
        self.is_recorded = not is_of_the_check(seed)
        Spy.seeds += [seed] * self.is_recorded
        self.episode_step = 0
        return super().reset(seed=seed)

    def move(self, action):
        before, self.episode_step = self.state, self.episode_step + 1
        self.state = max(0, self.state + action - 1)
        reward, ended = self.np_random.normal(), self.state == 4
        step = before, action, reward, self.state, ended, self.episode_step == 30
        Spy.steps += [step] * self.is_recorded
        return reward, ended


@register(30)
class SpyInABox(Spy):
    observation_space = spaces.Box(np.float32([0, -1]), np.float32([np.inf, 1]))

    def look(self):
        return np.float32([self.state, self.state % 2 - 0.5])


@register(5)
class Tie(Probe):
    action_space = spaces.Discrete(4)
    actions = []  # noqa: RUF012

    def move(self, action):
        Tie.actions += [action] * (not is_of_the_check(self.np_random_seed))
        return 0.0, False


@register(20)
class Drift(Probe):
    observation_space = spaces.Box(-50, 50, (2,))

    def __init__(self, reuse=False):
        self.reuse, self.array = reuse, np.zeros(2, np.float32)

    def look(self):
        self.array[:] = self.state, 1
        return self.array if self.reuse else self.array.copy()

    def move(self, action):
        self.state += 2 * action - 1
        return self.state / 10, self.state < -3


_SIGN = spaces.Discrete(2, start=-1)
GUISES = {
    "discrete": (spaces.Discrete(2, start=-1), lambda s: s - 1),
    "tuple": (spaces.Tuple([spaces.Discrete(3), _SIGN]), lambda s: (2, s - 1)),
    "multi": (spaces.MultiDiscrete([2, 3], start=[5, 0]), lambda s: np.array([5 + s, 1])),
    "binary": (spaces.MultiBinary(2), lambda s: np.array([s, 1], np.int8)),
    "dict": (
        spaces.Dict([("z", _SIGN), ("a", spaces.Discrete(2))]),
        lambda s: {"a": 1, "z": s - 1},
    ),
    "mixed": (
        spaces.Dict(x=spaces.Box(0, 1, (1,)), n=_SIGN),
        lambda s: {"x": np.float32([s]), "n": 0},
    ),
    "image": (
        spaces.Box(0, 255, (6, 8, 3), np.uint8),
        lambda s: np.full((6, 8, 3), 255 * s, np.uint8),
    ),
}


@register(1)
class Cue(Probe):
    """Shows one of two states in some guise. Action −1 pays in the first, and +1 in the second."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, guise):
        self.observation_space, self.dress = GUISES[guise]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(2))
        return self.look(), {}

    def look(self):
        return self.dress(self.state)

    def move(self, action):
        return float(action == 2 * self.state - 1), True


@register(200)
class Coin(Probe):
    """Lasts 1 step or 100, at even odds."""

    def move(self, action):
        self.episode_step = getattr(self, "episode_step", 0) + 1
        ended = self.episode_step == 100 or (
            self.episode_step == 1 and self.np_random.random() < 0.5
        )
        self.episode_step *= not ended
        return 1.0, ended


@register(None)
class Endless(Loop):
    pass


@register(5)
class Faulty(Loop):
    """Behaves until the check before a study is over."""

    def __init__(self, fault="none"):
        self.fault, self.is_training = fault, False

    def reset(self, *, seed=None, options=None):
        self.is_training = not is_of_the_check(seed)
        return super().reset(seed=seed)

    def move(self, action):
        if not self.is_training:
            return 1.0, False
        if self.fault == "raise":
            raise RuntimeError("the wheels came off")
        if self.fault == "hang":
            Path(f"hanging-{os.getpid()}").touch()
            time.sleep(600)
        if self.fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        return float("nan") if self.fault == "garbage" else 1.0, False


@register(7)
class Unrepeatable(Probe):
    """Ignores its seed, so an episode can't be played again."""

    observation_space = spaces.Box(0, np.inf, (1,))
    ticks = itertools.count()

    def look(self):
        return np.float32([next(self.ticks) / 1e6])

    def move(self, action):
        return 1.0, False


@register(5)
class Split(Probe):
    """Pays 1 in the first part for action 0, and 3 in the second for action 1."""

    reward_space = spaces.Box(0, 3, (2,))

    def move(self, action):
        return np.array([1.0 - action, 3.0 * action]), False


@register(5)
class OldFashioned(Loop):
    def reset(self, *, seed=None, options=None):
        np.random.RandomState(seed)
        return super().reset(seed=seed)


@register(None)
class SelfLimiting(Loop):
    def step(self, action):
        return 0, 1.0, False, True, {}


@register(5)
class Waiting(Probe):
    """Says that it is being trained, and pays only once it is told to."""

    steps = itertools.count()

    def move(self, action):
        if next(self.steps) > 1000:  # by then nothing is left to compile
            Path("waiting").touch()
        return float(Path("go").exists()), False
