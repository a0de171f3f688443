"""The Hybrid Reward Architecture (van Seijen et al., 2017).

It has a head for each component of the reward or, in MsPacman, for each cell of the maze.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, cast

import numpy as np
from gymnasium import spaces
from pydantic import Field

from rlbench.algos.base import Footprint, Layout, Learner, Setup
from rlbench.algos.hra.decomposed import DecomposedReward, Heads
from rlbench.algos.hra.maze_map import CELLS, STATES, Moves
from rlbench.algos.hra.positions import Positions
from rlbench.algos.table import MAX_TABLE_ENTRIES, check_table_fits
from rlbench.core.loop import Memory, QFunction
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import PaysComponents, Task
from rlbench.errors import UserError
from rlbench.q.architecture import Weights
from rlbench.sections import Count, Idle, Number, Positive, Rate, Reference, Section, Varying, Whole

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec


class Objects(Section):
    replays: Count
    pellet: Number
    power_pellet: Number
    fruit: Number
    edible_ghost: Number
    novelty: Number
    ghost: Number
    room: Number
    margin: Number
    ghost_pace: Positive
    last_steps: Whole


class Hybrid(Learner):
    usual_option = "hra"
    reads_objects = True

    family: Literal["hybrid"]
    rule: Varying[Literal["max", "sarsa", "expected", "mean", "own"] | Reference]
    alpha: Varying[Rate]
    focus: bool
    envs: Annotated[int, Field(ge=1, le=1024)]
    objects: Objects

    @property
    def copies(self) -> int:
        return self.envs

    def layout(self, config: "Config", task: Task) -> Layout:
        if config.env.sees:
            if config.reward.function or config.reward.name not in ("points", "default"):
                raise UserError(
                    "On MsPacman, algo=hra has no use for a reward. Set algo.objects.*."
                )
            return Layout(Encoding(task.observations, tabular=False), CELLS)
        encoding = Encoding(task.observations, tabular=True, by_head=self.focus)
        _check_components(config, task, encoding)
        return Layout(encoding, task.components)

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        spec = setup.specs[0]
        if not spec.encoding.tabular:
            q = Positions.of(self.objects.model_dump() | {"gamma": self.gamma})
            return Moves.of(q.maze_map, setup.envs, self.objects.replays), q
        memory = DecomposedReward.of(setup.envs, cast(PaysComponents, setup.env).components())
        shape = len(setup.specs), *spec.encoding.shape, spec.actions, spec.heads
        return memory, Heads(np.zeros(shape))

    @classmethod
    def q_from(cls, weights: Sequence[Weights], layout: Layout) -> QFunction:
        if layout.encoding.tabular:
            return Heads(np.stack([each["table"] for each in weights]))
        return Positions.restored(*weights)

    def first_update(self, spec: "TrialSpec") -> tuple[int, dict[str, int]]:
        return (self.envs if spec.encoding.tabular else 1), {}

    def footprint(self, spec: "TrialSpec") -> Footprint:
        if spec.encoding.tabular:
            return super().footprint(spec)
        return Footprint(32 * STATES * spec.actions * CELLS)

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        if config.env.sees:
            yield Idle("algo.focus reward", "on MsPacman, algo=hra learns distances, not rewards")
        else:
            yield Idle("algo.objects", "only MsPacman is seen as objects")


def _check_components(config: "Config", task: Task, encoding: Encoding) -> None:
    if not task.components:
        raise UserError(
            f"algo={config.algo.name} needs a reward in components, which {config.env.setting} "
            "doesn't give. Use env=fruit, env=mspacman with env.observation=objects, or a "
            "Gymnasium environment with a reward_space."
        )
    is_divisible = isinstance(task.observations, spaces.MultiDiscrete)
    if encoding.by_head and not (is_divisible and encoding.features == task.components):
        raise UserError(
            f"algo.focus needs a MultiDiscrete observation with an entry for each of the "
            f"{task.components} components, and this one is {task.observations}. "
            "Set algo.focus=false."
        )
    if (
        is_divisible
        and encoding.shape[0] * task.components * int(task.actions.n) > MAX_TABLE_ENTRIES
    ):
        raise UserError(
            f"{config.env.setting} has too many states for a table. Try algo.focus=true."
        )
    check_table_fits(config, task, encoding.shape[0] * task.components or None)
