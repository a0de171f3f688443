"""The cart-pole of Barto, Sutton and Anderson (1983), with Gymnasium's constants."""

import math
from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Record, compiled, part
from rlbench.core.random import uniform
from rlbench.core.state import FAILED, RUNNING

GRAVITY, FORCE, TIME_STEP = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5


@part
class CartPole(NamedTuple):
    max_position: float = 2.4
    max_angle: float = math.radians(12)

    def blank_state(self) -> Array:
        return np.zeros(4)

    @compiled
    def start(self, lane: Record, state: Array, observation: Array) -> None:
        for i in range(4):
            observation[i] = state[i] = 0.1 * uniform(lane) - 0.05

    @compiled
    def move(self, lane: Record, state: Array, observation: Array) -> None:
        position, speed, angle, spin = state[0], state[1], state[2], state[3]
        cos, sin = math.cos(angle), math.sin(angle)
        force = FORCE if lane.action == 1 else -FORCE
        push = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS
        inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * cos * cos / TOTAL_MASS)
        spin_change = (GRAVITY * sin - cos * push) / inertia
        speed_change = push - POLE_MASS * HALF_LENGTH * spin_change * cos / TOTAL_MASS
        state[0], state[1] = position + TIME_STEP * speed, speed + TIME_STEP * speed_change
        state[2], state[3] = angle + TIME_STEP * spin, spin + TIME_STEP * spin_change
        for i in range(4):
            observation[i] = state[i]
        fell = abs(state[0]) > self.max_position or abs(state[2]) > self.max_angle
        lane.reward, lane.ending = 1.0, FAILED if fell else RUNNING
