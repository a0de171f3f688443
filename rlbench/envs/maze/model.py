"""Turns a floor plan into a finite model.

State `(collected * rows + row) * columns + column`, where bit i of `collected` is set once the
i-th bonus tile, in reading order, has paid.
"""

from dataclasses import dataclass

import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import FAILED, RUNNING, SUCCEEDED
from rlbench.envs.finite import OUTCOME, Model
from rlbench.envs.grid import BONUS, GOAL, HOLE, MOVES, START, WALL, reachable
from rlbench.errors import UserError

MAX_STATES = 2**22


@dataclass(frozen=True)
class Rewards:
    step: float
    wall: float
    goal: float
    hole: float
    bonus: float


def step_limit(grid: Array) -> int:
    """Time enough to visit every cell four times on the way to each bonus and the goal."""
    return max(100, 4 * int(reachable(grid).sum()) * (1 + int((grid == BONUS).sum())))


def build(grid: Array, rewards: Rewards, slip: float = 0) -> Model:
    """With probability `slip`, a move goes to one side of the way intended."""
    tiles, bonuses = grid.ravel(), np.flatnonzero(grid == BONUS)
    if grid.size << len(bonuses) > MAX_STATES:
        raise UserError(
            f"A maze of {grid.size:,} cells with {len(bonuses)} bonus tiles has more than "
            f"{MAX_STATES:,} states, since each tile doubles them. Use fewer, or a smaller maze."
        )
    bits = np.zeros(grid.size, np.int64)
    bits[bonuses] = 1 << np.arange(len(bonuses))
    collected, cells = np.divmod(np.arange(grid.size << len(bonuses)), grid.size)
    walled = np.pad(grid, 1, constant_values=WALL)
    rows, columns = np.divmod(cells, grid.shape[1])

    moves = np.zeros((len(cells), len(MOVES)), OUTCOME)
    for move, (down, across) in zip(moves.T, MOVES, strict=True):
        bumped = walled[rows + 1 + down, columns + 1 + across] == WALL
        after = np.where(bumped, cells, cells + down * grid.shape[1] + across)
        won, fell, paid = tiles[after] == GOAL, tiles[after] == HOLE, bits[after] & ~collected > 0
        move["state"] = (collected | bits[after]) * grid.size + after
        move["illegal"] = bumped
        move["ending"] = np.select([won, fell], [SUCCEEDED, FAILED], RUNNING)
        move["reward"] = np.select(
            [bumped, won, fell, paid],
            [rewards.wall, rewards.goal, rewards.hole, rewards.bonus],
            rewards.step,
        )
    moves[~reachable(grid).ravel()[cells]] = 0, 0, 0, SUCCEEDED, False, False  # never entered

    turns, chances = ([0, 1, -1], [1 - slip, slip / 2, slip / 2]) if slip else ([0], [1.0])
    outcomes = np.ascontiguousarray(moves[:, np.add.outer(range(len(MOVES)), turns) % len(MOVES)])
    outcomes["probability"] = chances
    return Model.of(outcomes, tiles == START)
