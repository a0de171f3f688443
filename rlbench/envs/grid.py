"""A maze's floor plan, and a generator of them."""

import random

import numpy as np

from rlbench.core.jit import Array
from rlbench.errors import UserError

KINDS = ("wall", "floor", "start", "goal", "hole", "bonus")
WALL, FLOOR, START, GOAL, HOLE, BONUS = range(len(KINDS))
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
"""Up, right, down, left."""

MAX_SIDE = 2048


def reachable(grid: Array) -> Array:
    """The cells that an agent can stand on. Goals and holes end the walk, so they aren't."""
    return _flood(grid) & (grid != GOAL) & (grid != HOLE)


def goal_is_reachable(grid: Array) -> bool:
    return bool(_flood(grid)[grid == GOAL].any())


def _flood(grid: Array) -> Array:
    """Every cell that a walk from the start can enter."""
    walled = np.pad(grid, 1, constant_values=WALL)
    tiles = walled.ravel().tolist()
    steps = [down * walled.shape[1] + across for down, across in MOVES]
    frontier, entered = [tiles.index(START)], bytearray(len(tiles))
    while frontier:
        cell = frontier.pop()
        if tiles[cell] != WALL and not entered[cell]:
            entered[cell] = True
            if tiles[cell] not in (GOAL, HOLE):
                frontier += [cell + step for step in steps]
    return np.frombuffer(entered, bool).reshape(walled.shape)[1:-1, 1:-1]


def generate(size: int, seed: int, loops: float = 0, holes: int = 0, bonuses: int = 0) -> Array:
    """Carves by random depth-first search, from the top left corner to the bottom right."""
    rng, last = random.Random(seed), (size - 3) | 1
    grid = np.full((size, size), WALL, np.int8)
    unvisited = {(r, c) for r in range(1, last + 1, 2) for c in range(1, last + 1, 2)} - {(1, 1)}
    trail, solution = [(1, 1)], []
    while trail:
        row, column = here = trail[-1]
        grid[here] = FLOOR
        if here == (last, last):
            solution = trail.copy()
        ways = [
            (down, across)
            for down, across in MOVES
            if (row + 2 * down, column + 2 * across) in unvisited
        ]
        if ways:
            down, across = rng.choice(ways)
            grid[row + down, column + across] = FLOOR
            trail.append((row + 2 * down, column + 2 * across))
            unvisited.remove(trail[-1])
        else:
            trail.pop()
    grid[1, 1], grid[last, last] = START, GOAL

    def place(kind: int, count: int, allowed: Array, key: str) -> None:
        cells = np.flatnonzero(allowed).tolist()
        if count > len(cells):
            raise UserError(f"env.{key}={count}: this maze has room for {len(cells)}.")
        grid.flat[rng.sample(cells, count)] = kind

    rows, columns = np.indices(grid.shape)
    inside = (np.minimum(rows, columns) > 0) & (np.maximum(rows, columns) <= last)
    partitions = inside & (grid == WALL) & ((rows + columns) % 2 == 1)
    place(FLOOR, round(loops * partitions.sum()), partitions, "loops")
    off_the_way = (grid == FLOOR) & (rows % 2 == 1) & (columns % 2 == 1)
    off_the_way[tuple(np.transpose(solution))] = False
    place(HOLE, holes, off_the_way, "holes")
    place(BONUS, bonuses, (grid == FLOOR) & reachable(grid), "bonuses")
    return grid
