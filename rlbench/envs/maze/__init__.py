"""Mazes: built in, generated, or read from a file."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from rlbench.core.jit import Array
from rlbench.envs import grid
from rlbench.envs.base import Env
from rlbench.envs.grid import BONUS, HOLE
from rlbench.envs.maze import file as maze_file
from rlbench.envs.maze import model as maze_model
from rlbench.envs.painting import paint_maze
from rlbench.envs.task import Task
from rlbench.errors import UserError, suggest
from rlbench.sections import Count, Idle, Number, Section, Share, Whole

if TYPE_CHECKING:
    from rlbench.trial.spec import TrialSpec


class Symbols(Section):
    wall: str | None
    floor: str | None
    start: str | None
    goal: str | None
    hole: str | None
    bonus: str | None


class MazeRewards(Section):
    step: Number
    wall: Number
    goal: Number
    hole: Number | None
    bonus: Number


class Maze(Env):
    name: Literal["maze"]
    layout: str
    size: Annotated[int, Field(ge=5, le=2048)] | None
    seed: Whole
    loops: Share
    holes: Whole
    bonuses: Whole
    file: str | None
    symbols: Symbols
    start: tuple[Whole, Whole] | None
    goal: tuple[Whole, Whole] | None
    rewards: MazeRewards
    slip: Share
    max_steps: Count | None

    @property
    def may_be_grid(self) -> bool:
        return True

    def task(self) -> Task:
        plan = self.floor_plan()
        limit = self.max_steps or maze_model.step_limit(plan)
        hole = -limit if self.rewards.hole is None else self.rewards.hole
        rewards = maze_model.Rewards(**self.rewards.model_dump() | {"hole": hole})
        return Task.finite(
            maze_model.build(plan, rewards, self.slip),
            limit,
            has_own_limit=False,
            prizes=(rewards.goal, *[rewards.bonus] * int(np.sum(plan == BONUS))),
            paint=functools.partial(paint_maze, plan),
            grid=plan,
            moves=grid.MOVES,
        )

    def floor_plan(self) -> Array:
        if self.size is None and (self.loops or self.holes or self.bonuses):
            raise UserError(
                "env.loops, env.holes and env.bonuses shape a generated maze. Set env.size."
            )
        if self.file is not None:
            if self.size is not None:
                raise UserError("env.file and env.size each give a maze. Set one of them to null.")
            return maze_file.read(
                Path(self.file).expanduser(), self.symbols.model_dump(), self.start, self.goal
            )
        if self.size is not None:
            plan = grid.generate(self.size, self.seed, self.loops, self.holes, self.bonuses)
        else:
            layouts = {file.stem: file for file in maze_file.LAYOUTS.glob("*.txt")}
            if self.layout not in layouts:
                raise UserError(
                    f"env.layout={self.layout}: no such layout. {suggest(self.layout, layouts)}"
                )
            plan = maze_file.read(layouts[self.layout])
        return maze_file.mark(plan, self.start, self.goal)

    def idle(self) -> Iterator[Idle]:
        if self.size is not None or self.file is not None:
            yield Idle("env.layout", "env.size or env.file gives the maze", "env.size env.file")
        if self.size is None:
            yield Idle("env.seed", "it seeds a generated maze (env.size)", "env.size")
        if self.file is None:
            yield Idle("env.symbols", "there is no env.file to read", "env.file")

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        for kind, name in ((HOLE, "hole"), (BONUS, "bonus")):
            if not np.any(spec.task.grid == kind):
                yield Idle(f"env.rewards.{name}", f"this maze has no {name}", "env")
