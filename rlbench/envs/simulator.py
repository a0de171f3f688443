"""Runs compiled dynamics in every lane, with a time limit and automatic restarts."""

from typing import NamedTuple, Protocol

import numpy as np

from rlbench.core.jit import Array, Record, compiled, part, size
from rlbench.core.state import RUNNING, TRUNCATED, World


class Dynamics(Protocol):
    """One copy of an environment. `lane` is also its random stream."""

    def blank_state(self) -> Array: ...

    def start(self, lane: Record, state: Array, observation: Array) -> None: ...

    def move(self, lane: Record, state: Array, observation: Array) -> None:
        """Plays `lane.action`, and sets the lane's `reward` and `ending`.

        A reward that comes in parts is also left in `state[1:]`, which `start` mustn't touch.
        """


@part
class Simulator(NamedTuple):
    dynamics: Dynamics
    states: Array
    max_steps: int

    @classmethod
    def of(cls, dynamics: Dynamics, max_steps: int, world: World) -> "Simulator":
        return cls(dynamics, np.tile(dynamics.blank_state(), (*world.lanes.shape, 1)), max_steps)

    @compiled
    def reset(self, world: World) -> None:
        for t in range(size(world.shape.trials)):
            for e in range(size(world.shape.lanes)):
                self.dynamics.start(world.lanes[t, e], self.states[t, e], world.observations[t, e])

    @compiled
    def step(self, world: World) -> None:
        for t in range(size(world.shape.trials)):
            for e in range(size(world.shape.lanes)):
                lane, state = world.lanes[t, e], self.states[t, e]
                if not lane.active:
                    continue
                lane.age += 1
                self.dynamics.move(lane, state, world.next_observations[t, e])
                if lane.ending == RUNNING and lane.age >= self.max_steps:
                    lane.ending = TRUNCATED
                if lane.ending != RUNNING:
                    self.dynamics.start(lane, state, world.first_observations[t, e])

    @compiled
    def lags(self) -> bool:
        return False

    @compiled
    def wait(self, world: World) -> None:
        pass

    def parts(self) -> Array:
        return self.states[..., 1:]

    def close(self) -> None:
        pass

    def save(self, t: int) -> dict[str, Array]:
        return {"states": self.states[t]}

    def restore(self, world: World, t: int, saved: dict[str, Array]) -> bool:
        self.states[t] = saved["states"]
        return True
