"""All that a study needs to know of an environment before it makes one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from gymnasium import spaces

from rlbench.core.hooks import Hook
from rlbench.core.jit import Array
from rlbench.core.loop import Environment
from rlbench.core.state import FAILED, EnvBatch
from rlbench.envs.finite import MaskedModel, Model
from rlbench.envs.player import Habits
from rlbench.envs.simulator import Dynamics, Simulator
from rlbench.envs.spaces import Encoding, Space


class PaysComponents(Protocol):
    def components(self) -> Array:
        """A lasting view of the latest rewards, indexed [trial, copy, component]."""


class VectorEnv(Environment, Protocol):
    def close(self) -> None: ...

    def save(self, places: Array) -> dict[str, Array]:
        """Arrays with a row for each of these trials."""

    def restore(self, envs: EnvBatch, t: int, saved: dict[str, Array]) -> bool:
        """Takes one row of each. Says whether the episodes go on; if not, new ones have begun."""


@dataclass(frozen=True)
class Use:
    encoding: Encoding
    evaluating: bool = False
    spare_threads: int = 0
    infos: Array | None = None  # [trial, key]: where to add up the task's info values
    threads: int = 1  # the job's own


@dataclass(frozen=True, eq=False)
class Task:
    observations: Space
    actions: "spaces.Discrete[Any]"
    max_steps: int
    make: Callable[[EnvBatch, Use], VectorEnv]
    dynamics: Dynamics | None = None  # set if the environment is compiled
    model: Model | None = None  # set if observations are its states
    threshold: float | None = None  # the return that counts as solving it
    has_own_limit: bool = True  # if not, `max_steps` is a cap that we added
    has_lives: bool = False
    can_fail: bool = False  # whether any ending is one that `reward.failure` pays for
    components: int = 0  # of the reward, if it comes as a vector
    shortest: float | None = None  # the least mean length, where all that matters is to be quick
    rescale: bool = False  # whether a network sees bounded features mapped onto [−1, 1]
    has_approach: bool = False  # whether steps say if they neared a target, for `reward.approach`
    prizes: tuple[float, ...] = ()  # the rewards that an episode can collect, if only once each
    greedy_table: Callable[[], Array] | None = None  # of a player that heads straight for rewards
    frame_stack: int = 1
    eval_copies: int = 128
    paint: Callable[[Array], Array] | None = None  # from a compiled state to an RGB image
    grid: Array | None = None  # the floor plan, if states are its cells
    moves: tuple[tuple[int, int], ...] = ()  # each action's way across it
    choices: Space | None = None  # the environment's own actions, if each is several choices
    is_masked: bool = False  # whether an action mask follows each observation
    masks: Array | None = None  # [state, action], if there is a model too
    infos: tuple[str, ...] = ()  # the keys of `info` that evaluations add up
    extremes: Array | None = None  # of each feature, if a network is to scale its inputs by them
    examples: tuple[Any, ...] = ()  # an observation of each type that its Python code has given
    is_endless: bool = False  # whether random play runs on to our cap
    has_rate: bool = False  # whether results give the reward per step
    habits: Habits = field(default_factory=Habits)  # of the environment's Python code
    as_given: Callable[[Any], Any] | None = None  # from a space's element to the user's own state
    hook: Hook | None = None  # the user's own dynamics
    notes: tuple[str, ...] = ()  # what the user should know of it

    def compiled_as(self, dynamics_for: Callable[[Encoding], Dynamics]) -> "Task":
        """The same task, played by compiled dynamics in place of its Python code."""

        def make(envs: EnvBatch, use: Use) -> VectorEnv:
            return Simulator.of(dynamics_for(use.encoding), self.max_steps, envs)

        usual = dynamics_for(Encoding(self.observations, tabular=False))
        return replace(self, make=make, dynamics=usual, eval_copies=Task.eval_copies)

    @classmethod
    def simulated(
        cls, dynamics: Dynamics, observations: Space, actions: int, max_steps: int, **facts: Any
    ) -> "Task":
        def make(envs: EnvBatch, use: Use) -> VectorEnv:
            return Simulator.of(dynamics, max_steps, envs)

        return cls(observations, spaces.Discrete(actions), max_steps, make, dynamics, **facts)

    @classmethod
    def finite(
        cls, model: Model, max_steps: int, masks: Array | None = None, **facts: Any
    ) -> "Task":
        dynamics: Dynamics = model
        if masks is not None:
            dynamics = masked = MaskedModel.of(model, masks)
            model, facts = masked.model, facts | {"masks": masked.masks, "is_masked": True}
        states, actions, _ = model.outcomes.shape
        facts |= {"model": model, "can_fail": bool((model.outcomes["ending"] == FAILED).any())}
        return cls.simulated(dynamics, spaces.Discrete(states), actions, max_steps, **facts)
