"""Works out how to draw a finite problem whose states are the cells of a grid, row by row."""

import math
from typing import Any

import numpy as np

from rlbench.core.state import RUNNING
from rlbench.envs.finite import Model
from rlbench.envs.grid import FLOOR, GOAL, HOLE, START, WALL


def floor_plan(model: Model, shape: Any) -> dict[str, Any]:
    """A task's `grid` and `moves`, or nothing if the states don't fill that shape."""
    outcomes = model.outcomes
    if np.shape(shape) != (2,) or math.prod(shape) != len(outcomes):
        return {}
    is_possible, goes_on = outcomes["probability"] > 0, outcomes["ending"] == RUNNING
    plan = np.full(len(outcomes), WALL)
    plan[model.starts], count = FLOOR, 0
    while count < (count := int(np.sum(plan == FLOOR))):
        plan[outcomes["state"][is_possible & goes_on & (plan == FLOOR)[:, None, None]]] = FLOOR
    is_live = is_possible & (plan == FLOOR)[:, None, None]
    ends = outcomes[is_live & ~goes_on]
    plan[ends["state"]] = np.where(
        ends["reward"] == ends["reward"].max(initial=-np.inf), GOAL, HOLE
    )
    plan[model.starts[0]] = START
    # An action's arrow is its mean step to a neighbouring cell.
    before = np.divmod(np.arange(len(outcomes))[:, None, None], shape[1])
    steps = np.array(np.divmod(outcomes["state"].astype(int), shape[1])) - before
    weights = outcomes["probability"] * is_live * (abs(steps).max(axis=0) == 1)
    means = (steps * weights).sum(axis=(1, 3)).T
    moves = np.round(means / abs(means).max(axis=1, keepdims=True).clip(1e-12)).astype(int)
    return {"grid": plan.reshape(shape), "moves": tuple(map(tuple, moves.tolist()))}
