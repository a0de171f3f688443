"""Any environment with Gymnasium's interface."""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit
from pydantic import AfterValidator, BeforeValidator, Field

from rlbench.core.evaluation import MOST_INFOS
from rlbench.envs import generators, gym_table, opening
from rlbench.envs.brought import Brought
from rlbench.envs.task import Task
from rlbench.envs.twins import twin_of
from rlbench.sections import Idle, names_a_function

if TYPE_CHECKING:
    from rlbench.trial.spec import TrialSpec

_TAKEN = (
    "return return_std return_per_life reward reward_per_step length longest truncated "
    "illegal_moves efficiency"
).split()


def _is_a_wrapper(entry: Any) -> Any:
    name = entry.get("wrapper") if isinstance(entry, dict) else entry
    if not isinstance(name, str):
        raise ValueError("each should be module:Wrapper, or {wrapper:module:Wrapper,keyword:value}")
    names_a_function(name)
    return entry


def _is_a_key(key: str) -> str:
    if key in _TAKEN:
        raise ValueError(f"eval_{key} is a result of rlbench's own. Give that key another name")
    if not re.fullmatch(r"\w+([ ./-]\w+)*", key):
        raise ValueError(f"{key!r} can't name a column. Use letters, digits and underscores")
    return key


_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)


class Gym(Brought):
    name: Literal["gym"]
    id: str
    table: bool = False  # as it was for the studies that don't say
    wrappers: Annotated[tuple[Annotated[Any, AfterValidator(_is_a_wrapper)], ...], _AS_LIST] = ()
    info: Annotated[
        tuple[Annotated[str, AfterValidator(_is_a_key)], ...],
        Field(max_length=MOST_INFOS),
        _AS_LIST,
    ] = ()

    @property
    def label(self) -> str:
        return self.id.rpartition(":")[2]

    @property
    def setting(self) -> str:
        return f"env.id={self.id}"

    @property
    def code(self) -> list[str]:
        names = (each if isinstance(each, str) else each["wrapper"] for each in self.wrappers)
        return [self.setting, *(f"env.wrappers={name}" for name in names)]

    @property
    def may_be_grid(self) -> bool:
        """A report imports no module that a study names."""
        module = self.id.rpartition(":")[0]
        is_at_hand = module in sys.modules if module else self.id in gymnasium.registry
        return self.compiled and self.table and is_at_hand and not self.wrappers

    @property
    def info_keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.info))

    def build(self, **options: Any) -> gymnasium.Env[Any, Any]:
        env = opening.make(self.id, self.kwargs | options, self.max_steps)
        for wrapper in self.wrappers:
            env = opening.wrapped(env, wrapper)
        opening.adopt_generators(env)
        return env

    def own_limit(self, sample: Any) -> int | None:
        """A factory may have added one. ALE keeps its own, in frames."""
        clocks = [layer for layer in generators.layers(sample) if isinstance(layer, TimeLimit)]
        given = sample.spec.kwargs if sample.spec else {}
        frames, skip = given.get("max_num_frames_per_episode"), given.get("frameskip", 1)
        limits = [self.max_steps, *(clock._max_episode_steps for clock in clocks)]
        return min(filter(None, limits), default=frames and -(-frames // int(np.min(skip))))

    def sped_up(self, task: Task) -> Task:
        if self.wrappers or self.info:
            return task
        with contextlib.closing(self.open()) as sample:
            # A user's own code may have changed any part of what it hands over.
            if ":" in self.id or not (twin := twin_of(sample, task.habits.ending)):
                return gym_table.with_model(task, sample, self.setting) if self.table else task
        return task.compiled_as(twin)

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        yield from super().idle_in(spec)
        if not (self.compiled and spec.task.habits.has_table):
            yield Idle("env.table", "this environment has no table P to use", is_harmless=True)
