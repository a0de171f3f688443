"""Any environment with Gymnasium's interface."""

import contextlib
import re
import sys
from dataclasses import replace
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from rlbench.core.evaluation import MOST_INFOS
from rlbench.core.state import EnvBatch
from rlbench.envs import gym_table, opening
from rlbench.envs.brought import Brought
from rlbench.envs.simulator import Simulator
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Task, Use, VectorEnv
from rlbench.envs.twins import twin_of
from rlbench.sections import names_a_function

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
        return self.compiled and is_at_hand and not self.wrappers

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
        """ALE keeps its own, in frames."""
        if self.max_steps or not (spec := sample.spec):
            return self.max_steps
        frames, skip = (
            spec.kwargs.get("max_num_frames_per_episode"),
            spec.kwargs.get("frameskip", 1),
        )
        return spec.max_episode_steps or (frames and -(-frames // int(np.min(skip))))

    def sped_up(self, task: Task) -> Task:
        if self.wrappers or self.info:
            return task
        with contextlib.closing(self.open()) as sample:
            if not (twin := twin_of(sample, task.habits.ending)):
                return gym_table.with_model(task, sample, self.setting)

        def make(envs: EnvBatch, use: Use) -> VectorEnv:
            return Simulator.of(twin(use.encoding), task.max_steps, envs)

        dynamics = twin(Encoding(task.observations, tabular=False))
        return replace(task, make=make, dynamics=dynamics, eval_copies=Task.eval_copies)
