"""Gymnasium's FrozenLake, as a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv

from rlbench.envs.base import Env
from rlbench.envs.finite import from_gymnasium
from rlbench.envs.grid import BONUS, FLOOR, GOAL, HOLE, MOVES, START, WALL
from rlbench.envs.maze import file as maze_file
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.sections import Count, Idle

_LETTERS = {START: "S", FLOOR: "F", HOLE: "H", GOAL: "G"}


class FrozenLake(Env):
    name: Literal["frozenlake"]
    size: Literal[4, 8]
    slippery: bool
    max_steps: Count | None
    map: tuple[str, ...] | None = None
    file: str | None = None

    @property
    def may_be_grid(self) -> bool:
        return True

    def task(self) -> Task:
        lake = self.stage()
        marks = [lake.desc == mark for mark in (b"S", b"G", b"H")]
        plan = np.select(marks, [START, GOAL, HOLE], FLOOR)
        model, limit = (
            from_gymnasium(lake, failure_reward=0),
            self.max_steps or 25 * max(plan.shape),
        )
        return Task.finite(model, limit, grid=plan, moves=MOVES[::-1])

    def stage(self) -> FrozenLakeEnv:
        name = f"{self.size}x{self.size}"
        return FrozenLakeEnv("rgb_array", self._own_map(), name, self.slippery)

    def _own_map(self) -> list[str] | None:
        if self.map is not None and self.file is not None:
            raise UserError("env.map and env.file each give a lake. Set one of them to null.")
        if self.file is not None:
            plan = maze_file.read(Path(self.file).expanduser())
        elif self.map is not None:
            try:
                plan = maze_file.mark(maze_file.parse("\n".join(self.map), {}), None, None)
            except UserError as error:
                raise UserError(f"env.map: {error}") from None
        else:
            return None
        if np.isin(plan, (WALL, BONUS)).any():
            raise UserError(
                "A lake's map has rows of equal length, and only S, F, H and G. For walls, use "
                "env=maze with env.slip."
            )
        return ["".join(map(_LETTERS.__getitem__, row)) for row in plan.tolist()]

    def idle(self) -> Iterator[Idle]:
        if self.map is not None or self.file is not None:
            yield Idle("env.size", "env.map or env.file gives the lake", "env.map env.file")
