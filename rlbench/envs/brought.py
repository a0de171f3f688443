"""What the environments that users bring have in common: each can be opened as Gymnasium's."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from rlbench.core.state import FAILED, SUCCEEDED, EnvBatch
from rlbench.envs import generators
from rlbench.envs.actions import Actions
from rlbench.envs.base import Env
from rlbench.envs.gym_adapter import GymVector, component_count
from rlbench.envs.player import Habits
from rlbench.envs.spaces import EnvironmentFault, Space
from rlbench.envs.survey import survey
from rlbench.envs.task import Task, Use, VectorEnv
from rlbench.errors import UserError
from rlbench.importing import cause_of
from rlbench.sections import Count, Idle

if TYPE_CHECKING:
    from rlbench.trial.spec import TrialSpec

STEP_CAP = 10_000


class Brought(Env):
    kwargs: dict[str, Any]
    rescale: bool | Literal["auto"]
    termination: Literal["failure", "success"]
    max_steps: Count | None
    # These two are as they were for the studies that don't say.
    compiled: bool = False
    mask: bool = False

    def build(self, **options: Any) -> gymnasium.Env[Any, Any]:
        raise NotImplementedError

    def sped_up(self, task: Task) -> Task:
        """A compiled version of the task, if there is one."""
        raise NotImplementedError

    def own_limit(self, sample: Any) -> int | None:
        raise NotImplementedError

    def open(self, **options: Any) -> gymnasium.Env[Any, Any]:
        """Copies must be the same problem, even if the constructor draws it at random."""
        with generators.seeded_globals(0):
            return self.build(**options)

    def task(self) -> Task:
        with self._faults_named():
            task = self._in_python()
            return self.sped_up(task) if self.compiled else task

    def _in_python(self) -> Task:
        with contextlib.closing(self.open()) as sample:
            observations, actions = sample.observation_space, sample.action_space
            components, spec = component_count(sample), sample.spec
            own_limit = self.own_limit(sample)
        limit = own_limit or STEP_CAP
        asked = Habits(FAILED if self.termination == "failure" else SUCCEEDED, infos=self.info_keys)
        found = survey(self.open, asked, self.mask, limit, not own_limit)

        def make(envs: EnvBatch, use: Use) -> VectorEnv:
            return GymVector.of(self.open, found.habits, limit, envs, use)

        is_one_choice = isinstance(actions, spaces.Discrete)
        return Task(
            observations,
            actions
            if isinstance(actions, spaces.Discrete)
            else spaces.Discrete(len(Actions(actions))),
            limit,
            make,
            threshold=spec.reward_threshold if spec else None,
            has_own_limit=bool(own_limit),
            can_fail=asked.ending == FAILED,
            components=components,
            rescale=self.rescale is True,
            eval_copies=1 if found.has_memory else 10,
            choices=None if is_one_choice else actions,
            is_masked=bool(found.habits.mask),
            infos=self.info_keys,
            extremes=found.extremes if self.rescale == "auto" else None,
            examples=found.examples,
            is_endless=found.is_endless,
            has_rate=True,
            notes=tuple(f"{self.setting}: {note}" for note in found.notes),
            habits=found.habits,
        )

    @contextlib.contextmanager
    def _faults_named(self) -> Iterator[None]:
        try:
            yield
        except (EnvironmentFault, UserError, gymnasium.error.Error) as error:
            words = " ".join(str(error).split()).removeprefix(f"{self.setting}: ").rstrip(".")
            raise UserError(f"{self.setting}: {words}{'.' * (words[-1:] != '?')}") from error
        except Exception as error:  # the user's own code may raise anything
            words = cause_of(error).partition(" was raised from the environment creator")[0]
            raise UserError(f"{self.setting}: {words}") from error

    def stage(self) -> gymnasium.Env[Any, Any]:
        try:
            try:
                env = self.open(render_mode="rgb_array")
            except TypeError:  # it may draw without being asked in advance
                env = self.open()
                env.unwrapped.render_mode = "rgb_array"
        except (ImportError, gymnasium.error.Error) as error:
            raise UserError(f"{self.setting} can't be opened for recording: {error}") from error
        return generators.OwnGlobals(env)

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        if spec.config.reward.failure is None:
            why = "it says only what reward.failure pays for"
            yield Idle("env.termination", why, is_harmless=True)
        if self.compiled and not spec.compiled_env:
            yield Idle("env.compiled", "rlbench has no compiled version of this environment")
        if not spec.task.habits.offers_mask:
            yield Idle("env.mask", "this environment gives no action mask", is_harmless=True)
        is_vector = not (spec.encoding.is_index or spec.encoding.is_image)
        if self.rescale is True and not (is_vector and _has_bounds(spec.task.observations)):
            yield Idle("env.rescale", "the agent sees no vector with bounds")
        elif spec.net is None or spec.encoding.is_index:
            yield Idle("env.rescale", "the agent sees no numbers to scale", is_harmless=True)


def _has_bounds(space: Space) -> bool:
    flat = spaces.flatten_space(space)
    return bool(np.any(flat.bounded_below & flat.bounded_above))  # type: ignore[union-attr]
