"""What each environment's module defines: its settings, its task and its picture."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from rlbench.envs import planning
from rlbench.envs.generators import Redo
from rlbench.envs.single import SingleEnv
from rlbench.envs.task import Task
from rlbench.sections import Idle, Section

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec

_MOST_KEPT = 16
_tasks: dict[str, Task] = {}


class Env(Section):
    """The `env` section. A subclass is chosen by its `name`, which is a `Literal`."""

    name: str

    def task(self) -> Task:
        raise NotImplementedError

    def stage(self) -> gymnasium.Env[Any, Any]:
        """One copy that draws itself, for a video."""
        return SingleEnv(task_for(self), "rgb_array")

    def idle(self) -> Iterator[Idle]:
        return iter(())

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        """The idle settings that only the task can reveal."""
        return iter(())

    @property
    def label(self) -> str:
        """For a folder's name."""
        return self.name

    @property
    def code(self) -> list[str]:
        """Its settings that may name the user's own code."""
        return []

    @property
    def info_keys(self) -> tuple[str, ...]:
        return ()

    @property
    def may_be_grid(self) -> bool:
        """Whether a report should look in its task for a floor plan."""
        return False

    @property
    def sees(self) -> str | None:
        """What the agent is given that others in this game aren't."""
        return None

    @property
    def setting(self) -> str:
        """How a message names it."""
        return f"env={self.name}"


def task_for(env: Env) -> Task:
    key = env.model_dump_json()
    task = _tasks.get(key) or env.task()
    if len(_tasks) >= _MOST_KEPT:
        _tasks.clear()
    _tasks[key] = task
    return task


def forget_tasks() -> None:
    """A maze file or a registered environment may have changed since the last study."""
    _tasks.clear()
    Redo.has_happened = False


@functools.lru_cache(_MOST_KEPT)
def optimal_return(task: Task) -> float:
    return np.nan if task.model is None else planning.optimal_return(task.model, task.max_steps)


def facts(task: Task) -> dict[str, Any]:
    """How good a result on this task can be."""
    known = {"optimal_return": optimal_return(task), "optimal_length": task.shortest}
    return {name: fact for name, fact in known.items() if fact is not None}


def threshold(config: "Config", task: Task) -> float:
    """The return that counts as solving the task; NaN if nothing says."""
    for given in (config.eval.threshold, task.threshold):
        if given is not None:
            return given
    return optimal_return(task) - 0.05 * abs(optimal_return(task))
