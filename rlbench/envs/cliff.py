"""Gymnasium's cliff walk, as a table."""

from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv

from rlbench.envs.base import Env
from rlbench.envs.finite import from_gymnasium
from rlbench.envs.grid import FLOOR, GOAL, HOLE, MOVES, START
from rlbench.envs.task import Task
from rlbench.sections import Count


class Cliff(Env):
    name: Literal["cliff"]
    slippery: bool
    max_steps: Count

    @property
    def may_be_grid(self) -> bool:
        return True

    def task(self) -> Task:
        plan = np.full((4, 12), FLOOR, np.int8)
        plan[3] = START, *[HOLE] * 10, GOAL
        model = from_gymnasium(CliffWalkingEnv(is_slippery=self.slippery), illegal_reward=-100)
        return Task.finite(model, self.max_steps, has_own_limit=False, grid=plan, moves=MOVES)

    def stage(self) -> gymnasium.Env[Any, Any]:
        return CliffWalkingEnv("rgb_array", self.slippery)
