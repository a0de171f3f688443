"""Sutton and Barto's example 6.7, which shows maximisation bias.

From state 0, half of the actions end the episode at once. The others lead to state 1, where every
action ends it with a reward from N(−0.1, 1).
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rlbench.core.state import RUNNING, SUCCEEDED
from rlbench.envs.base import Env
from rlbench.envs.finite import OUTCOME, Model
from rlbench.envs.task import Task


class Bias(Env):
    name: Literal["bias"]
    actions: Annotated[int, Field(ge=2, le=1000, multiple_of=2)]

    def task(self) -> Task:
        outcomes = np.zeros((2, self.actions, 1), OUTCOME)
        outcomes[0] = 1, 0, 0, SUCCEEDED, False, False
        outcomes[0, : self.actions // 2] = 1, 0, 1, RUNNING, False, False
        outcomes[1] = 1, -0.1, 1, SUCCEEDED, False, True
        return Task.finite(Model.of(outcomes, np.array([1.0, 0.0])), 2)
