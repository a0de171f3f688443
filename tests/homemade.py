"""Environments as people write them, sound and faulty. Use as `env.id=homemade:Name`."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv

SHARED = np.random.default_rng()


class Stairs(gymnasium.Env):
    """Action 1 climbs and any other goes down. The best return is −4."""

    observation_space, action_space = spaces.Discrete(5), spaces.Discrete(2)

    def look(self):
        return self.height

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height = 0
        return self.look(), {}

    def step(self, action):
        self.height = self.height + 1 if action == 1 else max(0, self.height - 1)
        return self.look(), -1.0, self.height == 4, False, {"descents": action != 1, "tag": "x"}


def limited(steps=30):
    return gymnasium.wrappers.TimeLimit(Stairs(), steps)


class Scaled(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


def tipped(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward - 1)


class Antique(Stairs):
    def reset(self):
        return super().reset()[0]

    def step(self, action):
        seen, reward, ended, _, info = super().step(action)
        return seen, reward, ended, info


gymnasium.register("Antique-v0", Antique, max_episode_steps=30)


class Baseless:
    """It has the old package's spaces, and no base class."""

    class Discrete:
        def __init__(self, n):
            self.n = n

    def __init__(self):
        self.observation_space, self.action_space = self.Discrete(5), self.Discrete(2)
        inner = Antique()
        self.reset, self.step = lambda: inner.reset(), lambda action: inner.step(action)


class Boxed(Stairs):
    def step(self, action):
        seen, reward, ended, cut, info = super().step(action)
        return np.array([seen]), np.float32([reward]), np.array([ended]), np.bool_(cut), info


class Levers(Stairs):
    def __init__(self, binary=False):
        levers = spaces.MultiDiscrete([2, 3], start=[0, 5])
        self.action_space = spaces.MultiBinary(2) if binary else levers
        self.right = [1, 0] if binary else [1, 6]

    def step(self, action):
        assert self.action_space.contains(action)
        climbs, action[:] = action.tolist() == self.right, 0  # it may do as it likes with the array
        return super().step(int(climbs))


class Slippery(Stairs):
    """Slips by a chance that comes from anywhere but a seeded `np_random`."""

    def __init__(self, source):
        self.source, self.dice = source, Dice()
        self.rng, self.state = np.random.default_rng(), np.random.RandomState()
        self.noise, self.odds = spaces.Box(0, 1, ()), 0.1 + 0.2 * random.random()

    def reset(self, *, seed=None, options=None):
        self.height, self.is_training = 0, seed < 2**31 + 2**20
        return 0, {}

    def step(self, action):
        if self.source == "torch":
            import torch
        draw = {
            "random": random.random,
            "numpy": np.random.random,
            "torch": lambda: torch.rand(1).item(),
            "module": SHARED.random,
            "attribute": lambda: (self.rng.random() + self.state.rand()) % 1,
            "helper": lambda: self.dice.generators[0].random(),
            "space": self.noise.sample,
            "dropped": lambda: self.np_random.random(),
            "unseen": random.random if self.is_training else lambda: 1,
        }[self.source]
        return super().step(action if draw() > self.odds else 1 - action)


class Broken(Stairs):
    def __init__(self, fault, is_late=False):
        self.fault, self.is_late = fault, is_late
        if fault in ("shape", "nan input", "bounds"):
            self.observation_space = spaces.Box(0, 2 if fault == "bounds" else 9, (3,))

    def reset(self, *, seed=None, options=None):
        self.is_on = not self.is_late or seed < 2**31 + 2**20
        return super().reset(seed=seed)

    def look(self):
        wrong = {"shape": np.ones(1), "nan input": np.array([0, np.nan, 0]), "fraction": 0.75}
        wrong |= {"outside": 7, "text": "two"}
        if self.is_on and self.height == 2 and self.fault in wrong:
            return wrong[self.fault]
        return np.full(3, self.height, "f4") if self.observation_space.shape else self.height

    def step(self, action):
        seen, reward, *rest = super().step(action)
        wrong = {"nan reward": np.nan, "no reward": None, "two rewards": np.ones(2)}
        reward = wrong.get(self.fault, reward) if self.is_on and self.height == 2 else reward
        return (seen, reward) if self.fault == "short" else (seen, reward, *rest)


class Units(Stairs):
    GUISES = {  # noqa: RUF012
        "huge": (spaces.Box(0, 4e5, (1,), np.float64), lambda h: np.array([1e5 * h])),
        "tiny": (spaces.Box(-1, 1, (1,)), lambda h: np.float32([1e-5 * h])),
        "offset": (spaces.Box(-np.inf, np.inf, (2,)), lambda h: np.float32([5000 + h, 300])),
        "floats": (spaces.Box(0, 255, (3, 3, 2)), lambda h: np.full((3, 3, 2), 60 * h, "f4")),
        "codes": (spaces.Box(0, 255, (3, 3, 2), "u1"), lambda h: np.full((3, 3, 2), h, "u1")),
    }

    def __init__(self, guise):
        self.observation_space, self.dress = self.GUISES[guise]

    def look(self):
        return self.dress(self.height)

    def step(self, action):
        """The way up changes sides at each stair, so the agent has to see where it is."""
        return super().step(int(action == self.height % 2))


class Forbidden(gymnasium.Env):
    """One state. Actions 0 and 1 pay −1 and −2. Action 2 would pay 100, and is masked."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def __init__(self, by="info", mask=(1, 1, 0)):
        self.by, self.mask = by, np.array(mask, np.int8)
        if by == "method":
            self.action_masks = lambda: self.mask.astype(bool).tolist()
        if by == "parts":
            self.reward_space = spaces.Box(-9, 9, (2,))
        if by == "observation":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3))

    def reset(self, *, seed=None, options=None):
        if self.by == "observation":
            return {"action_mask": self.mask}, {}
        return 0, {} if self.by in ("method", "step") else {"action_mask": self.mask}

    def step(self, action):
        assert action != 2 or self.by in ("lenient", "step"), "a forbidden action was played"
        seen, info = (0, {"action_mask": self.mask}) if self.by == "step" else self.reset()
        reward = [-1.0, -2.0, 100.0][action]
        return seen, np.full(2, reward / 2) if self.by == "parts" else reward, False, False, info


class Cornered(Stairs):
    """As in a board game, nothing is allowed once it is over."""

    def action_masks(self):
        return np.full(2, self.height < 4)


class Lake(FrozenLakeEnv):
    """Its step may depart from its table."""

    def __init__(self, lie=None):
        super().__init__()
        self.lie, self.truth = lie, FrozenLakeEnv(success_rate=0.42 if lie == "odds" else 1 / 3).P

    def step(self, action):
        listed, self.P, before = self.P, self.truth, self.s
        seen, reward, *rest = super().step(action)
        self.P = listed
        return seen, reward + (self.lie == "reward" and before == 14 and action == 0), *rest


class Timed(FrozenLakeEnv):
    """Random play falls in a hole long before the limit that its step keeps."""

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.time += 1
        seen, reward, ended, _, info = super().step(action)
        return seen, reward, ended, self.time >= 90, info


def short_lake():
    return gymnasium.wrappers.TimeLimit(gymnasium.make("FrozenLake-v1").unwrapped, 5)


def paid_car():
    env = gymnasium.make("MountainCar-v0")
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: (step(action)[0], 1.0, False, False, {})
    return env


class Stock(Stairs):
    """It uses up the list that it is given, or one that all its copies share."""

    shared = [4]  # noqa: RUF012

    def __init__(self, own=None):
        self.left = own or self.shared

    def reset(self, *, seed=None, options=None):
        self.left[0] = 4
        return super().reset(seed=seed)

    def step(self, action):
        self.left[0] -= 1
        return 0, -1.0, self.left[0] <= 0, False, {}


class Diary(Stairs):
    """Each episode is the next day, and pays its number."""

    day = -1

    def reset(self, *, seed=None, options=None):
        self.day += 1
        return 0, {}

    def step(self, action):
        return 0, self.day, True, False, {}


class SelfResetting(Antique):
    def step(self, action):
        seen, reward, ended, info = super().step(action)
        return self.reset() if ended else seen, reward, ended, info


class Thermometer(Stairs):
    observation_space = spaces.Box(0, 100, (1,), np.float64)

    def look(self):
        return np.array([70.1])

    def render(self):
        return np.full((3, 4), self.height / 4)


class Dice:
    def __init__(self):
        self.generators = [np.random.default_rng(42)]
