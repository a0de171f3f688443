"""Gymnasium's FrozenLake, as a table."""

from typing import Literal

import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv

from rlbench.envs.base import Env
from rlbench.envs.finite import from_gymnasium
from rlbench.envs.grid import FLOOR, GOAL, HOLE, MOVES, START
from rlbench.envs.task import Task
from rlbench.sections import Count


class FrozenLake(Env):
    name: Literal["frozenlake"]
    size: Literal[4, 8]
    slippery: bool
    max_steps: Count | None
    is_grid = True

    def task(self) -> Task:
        lake = self.stage()
        marks = [lake.desc == mark for mark in (b"S", b"G", b"H")]
        plan = np.select(marks, [START, GOAL, HOLE], FLOOR)
        model, limit = from_gymnasium(lake, failure_reward=0), self.max_steps or 25 * self.size
        return Task.finite(model, limit, grid=plan, moves=MOVES[::-1])

    def stage(self) -> FrozenLakeEnv:
        name = f"{self.size}x{self.size}"
        return FrozenLakeEnv("rgb_array", map_name=name, is_slippery=self.slippery)
