"""A ladder to climb. Climbing sometimes fails, and the top rung pays 1."""

from typing import Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from rlbench.core.jit import Array, Record, compiled, part
from rlbench.core.random import uniform
from rlbench.core.state import RUNNING, SUCCEEDED
from rlbench.envs.base import Env
from rlbench.envs.task import Task
from rlbench.sections import Count, Share


class Ladder(Env):
    name: Literal["ladder"]
    rungs: Count
    slip: Share

    def task(self) -> Task:
        states = spaces.Discrete(self.rungs + 1)
        return Task.simulated(Climb(self.rungs, self.slip), states, actions=2, max_steps=100)


@part
class Climb(NamedTuple):
    rungs: int
    slip: float

    def blank_state(self) -> Array:
        return np.zeros(1, np.int64)

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        observation[0] = state[0] = 0

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        climbs = timestep.action == 1 and uniform(timestep) >= self.slip
        observation[0] = state[0] = state[0] + 1 if climbs else max(0, state[0] - 1)
        timestep.reward = state[0] == self.rungs
        timestep.ending = SUCCEEDED if state[0] == self.rungs else RUNNING
