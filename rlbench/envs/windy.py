"""The windy gridworld of Sutton and Barto's example 6.5."""

import functools
from typing import Literal

import numpy as np

from rlbench.core.state import RUNNING, SUCCEEDED
from rlbench.envs.base import Env
from rlbench.envs.finite import OUTCOME, Model
from rlbench.envs.grid import FLOOR, GOAL, MOVES, START
from rlbench.envs.painting import paint_maze
from rlbench.envs.task import Task
from rlbench.sections import Count

WIND = np.array([0, 0, 0, 1, 1, 1, 2, 2, 1, 0])  # the cells that it blows upward, in each column
DIAGONALS = ((-1, 1), (1, 1), (1, -1), (-1, -1))


class Windy(Env):
    name: Literal["windy"]
    diagonals: bool
    gusts: bool
    max_steps: Count

    @property
    def may_be_grid(self) -> bool:
        return True

    def task(self) -> Task:
        plan = np.full((7, len(WIND)), FLOOR, np.int8)
        plan[3, 0], plan[3, 7] = START, GOAL
        moves, gusts = (
            MOVES + DIAGONALS * self.diagonals,
            np.array([0, -1, 1][: 1 + 2 * self.gusts]),
        )
        rows, columns = np.divmod(np.arange(plan.size)[:, None, None], len(WIND))
        down, across = np.array(moves).T[..., None]
        rows = (rows + down - WIND[columns] - gusts * (WIND[columns] > 0)).clip(0, len(plan) - 1)
        after = rows * len(WIND) + (columns + across).clip(0, len(WIND) - 1)
        outcomes = np.zeros(after.shape, OUTCOME)
        outcomes["state"], outcomes["reward"], outcomes["probability"] = after, -1, 1 / len(gusts)
        outcomes["ending"] = np.where(plan.flat[after] == GOAL, SUCCEEDED, RUNNING)
        model, paint = (
            Model.of(outcomes, plan.ravel() == START),
            functools.partial(paint_maze, plan),
        )
        return Task.finite(
            model, self.max_steps, has_own_limit=False, paint=paint, grid=plan, moves=moves
        )
