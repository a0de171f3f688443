"""A problem that the user writes as plain `reset` and `step` functions."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import gymnasium
from pydantic import AfterValidator

from rlbench.envs import generators
from rlbench.envs.brought import Brought
from rlbench.envs.own.dynamics import OwnDynamics, program
from rlbench.envs.own.problem import Form, Interpreted, Problem
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.importing import load_module


def _names_a_module(name: str) -> str:
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError("should be a module's name, such as inventory for inventory.py")
    return name


class Own(Brought):
    name: Literal["own"]
    module: Annotated[str, AfterValidator(_names_a_module)]
    rescale: Literal[False, "auto"]

    @property
    def label(self) -> str:
        return self.module.strip("_")

    @property
    def setting(self) -> str:
        return f"env.module={self.module}"

    @property
    def code(self) -> list[str]:
        return [self.setting]

    def build(self, **options: Any) -> Interpreted:
        generators.adopt(module := load_module("env.module", self.module))
        return Interpreted(Problem(module, self.kwargs))

    def own_limit(self, sample: Any) -> int | None:
        return self.max_steps or sample.problem.max_steps

    def task(self) -> Task:
        task = super().task()
        return replace(task, as_given=Form.of(self.build().problem, task.examples).as_given)

    def sped_up(self, task: Task) -> Task:
        problem = self.build().problem
        made = program(problem, Form.of(problem, task.examples), task.is_masked)
        if obstacle := made.hook.obstacle:
            note = f"{self.setting} can't be compiled, so it runs in Python. {obstacle}"
            return replace(task, notes=(*task.notes, note))
        dynamics_for = partial(OwnDynamics.of, made, task.habits.ending)
        return replace(task.compiled_as(dynamics_for), hook=made.hook)

    def stage(self) -> gymnasium.Env[Any, Any]:
        raise UserError(f"{self.setting} draws no pictures, so it can't be recorded.")
