"""Gymnasium's Taxi, as a table."""

from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium.envs.toy_text.taxi import TaxiEnv

from rlbench.envs.base import Env
from rlbench.envs.finite import from_gymnasium
from rlbench.envs.task import Task
from rlbench.sections import Count


class Taxi(Env):
    name: Literal["taxi"]
    map: Literal["v4", "v2", "thesis"]
    rainy: bool
    max_steps: Count
    mask: bool = False

    def task(self) -> Task:
        taxi = self.open()
        masks = np.array(list(map(taxi.action_mask, taxi.P)), bool) if self.mask else None
        return Task.finite(from_gymnasium(taxi, illegal_reward=-10), self.max_steps, masks)

    def stage(self) -> gymnasium.Env[Any, Any]:
        return self.open("rgb_array")

    def open(self, render_mode: str | None = None) -> TaxiEnv:
        kind = TaxiEnv if self.map == "v4" else OlderTaxi
        return kind(render_mode=render_mode, is_rainy=self.rainy)


class OlderTaxi(TaxiEnv):
    """Taxi-v2, whose map lacked the wall in its second row."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "desc":  # the constructor builds its table from the map that it has just set
            value[2, 4] = b":"
        super().__setattr__(name, value)
