"""The cart-pole of Barto, Sutton and Anderson (1983), with Gymnasium's constants."""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlbench.core.jit import Array, Record, compiled, part
from rlbench.core.random import uniform
from rlbench.core.state import FAILED, RUNNING
from rlbench.envs.base import Env
from rlbench.envs.task import Task
from rlbench.sections import Count, Idle

GRAVITY, FORCE, TIME_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5


class CartPole(Env):
    name: Literal["cartpole"]
    version: Literal["v0", "v1", 0, 1]
    max_steps: Count | None

    def task(self) -> Task:
        high = np.array([4.8, np.inf, np.radians(24), np.inf], np.float32)
        limit = self.max_steps or (200 if self.version in ("v0", 0) else 500)
        solved = 195 if limit == 200 else 0.95 * limit
        space = spaces.Box(-high, high)
        return Task.simulated(Cart(), space, 2, limit, threshold=solved, can_fail=True)

    def stage(self) -> gymnasium.Env[Any, Any]:
        return gymnasium.make("CartPole-v1", -1, render_mode="rgb_array")

    def idle(self) -> Iterator[Idle]:
        if self.max_steps:
            yield Idle("env.version", "env.max_steps replaces its time limit", "env.max_steps")


@part
class Cart(NamedTuple):
    max_position: float = 2.4
    max_angle: float = math.radians(12)

    def blank_state(self) -> Array:
        return np.zeros(4)

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        for i in range(4):
            observation[i] = state[i] = 0.1 * uniform(timestep) - 0.05

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        position, speed, angle, spin = state[0], state[1], state[2], state[3]
        cos, sin = math.cos(angle), math.sin(angle)
        force = FORCE if timestep.action == 1 else -FORCE
        push = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos * cos / TOTAL_MASS)
        spin_change = (GRAVITY * sin - cos * push) / inertia
        speed_change = push - POLE_MASS * HALF_LENGTH * spin_change * cos / TOTAL_MASS
        state[0], state[1] = position + TIME_STEP * speed, speed + TIME_STEP * speed_change
        state[2], state[3] = angle + TIME_STEP * spin, spin + TIME_STEP * spin_change
        for i in range(4):
            observation[i] = state[i]
        fell = abs(state[0]) > self.max_position or abs(state[2]) > self.max_angle
        timestep.reward, timestep.ending = 1.0, FAILED if fell else RUNNING
