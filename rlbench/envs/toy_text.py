"""Small textbook tasks. Taxi, cliff walking and FrozenLake are Gymnasium's own tables."""

from typing import Any

import numpy as np
from gymnasium.envs import toy_text
from gymnasium.envs.toy_text.taxi import TaxiEnv

from rlbench.core.jit import Array
from rlbench.core.state import FAILED, RUNNING, SUCCEEDED
from rlbench.envs.finite import OUTCOME, Model
from rlbench.envs.grid import FLOOR, GOAL, HOLE, START


class OlderTaxi(TaxiEnv):
    """Taxi-v2, whose map lacked the wall in its second row."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "desc":  # the constructor builds its table from the map that it has just set
            value[2, 4] = b":"
        super().__setattr__(name, value)


def taxi_env(older_map: bool, rainy: bool, render_mode: str | None = None) -> TaxiEnv:
    return (OlderTaxi if older_map else TaxiEnv)(render_mode=render_mode, is_rainy=rainy)


def taxi(older_map: bool = False, rainy: bool = False) -> Model:
    return from_gymnasium(taxi_env(older_map, rainy), illegal_reward=-10)


def cliff(slippery: bool = False) -> tuple[Model, Array]:
    """The model and the floor plan."""
    plan = np.full((4, 12), FLOOR, np.int8)
    plan[3] = START, *[HOLE] * 10, GOAL
    env = toy_text.CliffWalkingEnv(is_slippery=slippery)
    return from_gymnasium(env, illegal_reward=-100), plan


def frozen_lake(size: int = 4, slippery: bool = True) -> tuple[Model, Array]:
    env = toy_text.FrozenLakeEnv(map_name=f"{size}x{size}", is_slippery=slippery)
    plan = np.select([env.desc == mark for mark in (b"S", b"G", b"H")], [START, GOAL, HOLE], FLOOR)
    return from_gymnasium(env, failure_reward=0), plan


def maximisation_bias(actions: int) -> Model:
    """Sutton and Barto's example 6.7. From state 0, half of the actions end the episode at once.
    The others lead to state 1, where every action ends it with a reward from N(−0.1, 1)."""
    outcomes = np.zeros((2, actions, 1), OUTCOME)
    outcomes[0] = 1, 0, 0, SUCCEEDED, False, False
    outcomes[0, : actions // 2] = 1, 0, 1, RUNNING, False, False
    outcomes[1] = 1, -0.1, 1, SUCCEEDED, False, True
    return Model.of(outcomes, np.array([1.0, 0.0]))


def from_gymnasium(
    env: Any, failure_reward: float | None = None, illegal_reward: float | None = None
) -> Model:
    """The table doesn't mark failures or illegal moves, so their rewards identify them."""
    most = max(len(listed) for row in env.P.values() for listed in row.values())
    outcomes = np.zeros((len(env.P), len(env.P[0]), most), OUTCOME)
    for state, row in env.P.items():
        for action, listed in row.items():
            for i, (probability, after, reward, done) in enumerate(listed):
                ending = (FAILED if reward == failure_reward else SUCCEEDED) if done else RUNNING
                illegal = reward == illegal_reward
                outcomes[state, action, i] = probability, reward, after, ending, illegal, False
    return Model.of(outcomes, env.initial_state_distrib)
