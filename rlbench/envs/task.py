"""All that a study needs to know of an environment before it makes one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from gymnasium import spaces

from rlbench.core.jit import Array
from rlbench.core.loop import Environment
from rlbench.core.state import World
from rlbench.envs.finite import Model
from rlbench.envs.simulator import Dynamics, Simulator
from rlbench.envs.spaces import Encoding, Space


class Lanes(Environment, Protocol):
    def close(self) -> None: ...

    def save(self, t: int) -> dict[str, Array]: ...

    def restore(self, world: World, t: int, saved: dict[str, Array]) -> bool:
        """Says whether the trial's episodes go on exactly; if not, new ones have begun."""


@dataclass(frozen=True)
class Use:
    encoding: Encoding
    testing: bool = False
    spare_threads: int = 0


@dataclass(frozen=True, eq=False)
class Task:
    observations: Space
    actions: spaces.Discrete
    max_steps: int
    make: Callable[[World, Use], Lanes]
    dynamics: Dynamics | None = None  # set if the environment is compiled
    has_own_limit: bool = True  # if not, `max_steps` is a cap that we added
    has_lives: bool = False
    frame_stack: int = 1
    test_lanes: int = 128
    grid: Array | None = None  # the floor plan, if states are its cells

    @classmethod
    def simulated(
        cls,
        dynamics: Dynamics,
        observations: Space,
        actions: int,
        max_steps: int,
        has_own_limit: bool = True,
        grid: Array | None = None,
    ) -> "Task":
        def make(world: World, use: Use) -> Lanes:
            return Simulator.of(dynamics, max_steps, world)

        choices = spaces.Discrete(actions)
        return cls(observations, choices, max_steps, make, dynamics, has_own_limit, grid=grid)

    @classmethod
    def finite(
        cls, model: Model, max_steps: int, has_own_limit: bool = True, grid: Array | None = None
    ) -> "Task":
        states, actions, _ = model.outcomes.shape
        return cls.simulated(
            model, spaces.Discrete(states), actions, max_steps, has_own_limit, grid
        )

    @cached_property
    def model(self) -> Model | None:
        return self.dynamics if isinstance(self.dynamics, Model) else None
