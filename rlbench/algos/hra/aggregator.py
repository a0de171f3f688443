"""Adds up what the objects on a map think of each action.

A head's value is a nearness: γ to the power of the steps that it takes to reach that cell.
"""

import numpy as np

from rlbench.algos.hra.maze_map import ACTIONS, NOVELTY, MazeMap, field
from rlbench.core.jit import Array, Record, compiled, kernel
from rlbench.core.state import record
from rlbench.envs.atari.objects import (
    COLUMNS,
    EDIBLE_GHOST,
    FRUIT,
    KIND,
    MAP,
    NOTHING,
    PELLET,
    PLAYER_ROW,
    PLAYING,
    STEPS_EDIBLE,
)

TASTE = record(
    gamma="f8",
    pellet="f8",
    power_pellet="f8",
    fruit="f8",
    edible_ghost="f8",
    novelty="f8",
    ghost="f8",
    room="f8",
    margin="f8",
    ghost_pace="f8",
    last_steps="f8",
)
"""γ, and the settings under `algo.objects`."""

# Rows of scratch memory. The first three are indexed by cell, and the others by action.
_WANTED, _THREAT, _SAFETY, _FOOD, _DANGER, _ROOM, SCRATCH_ROWS = range(7)
_ENOUGH_ROOM = 25  # cells: more adds little
_UNSAFE_SHARE = 0.1  # of its worth, that food keeps where a ghost would get there first
_CALM_STEPS = 7  # from the nearest ghost, before an untried action is risked
_UNKNOWN = 1000.0


@kernel
def aggregate(
    table: Array,
    maze_map: MazeMap,
    taste: Record,
    objects: Array,
    exploring: bool,
    scratch: Array,
    out: Array,
) -> None:
    """Writes each action's worth to `out[action, 0]`: food from 0 to 1, less the ghosts' costs."""
    state = maze_map.locate(objects, PLAYER_ROW) if field(objects, 0, PLAYING) else -1
    for action in range(ACTIONS):
        out[action, 0] = 0
    if state < 0:
        return
    heads, cells = table[state], maze_map.found[field(objects, 0, MAP)]
    for row in range(SCRATCH_ROWS):
        for cell in range(scratch.shape[1]):
            scratch[row, cell] = 0
    _weigh_objects(table, heads, maze_map, taste, objects, scratch)
    _weigh_cells(heads, cells, taste, scratch)

    food, tries, least, most = scratch[_FOOD], maze_map.tries[state], np.inf, -np.inf
    novelty = exploring * taste.novelty * _nearness(heads, NOVELTY) ** 2
    for action in range(ACTIONS):
        food[action] += novelty * heads[action, NOVELTY]
        if tries[action]:
            least, most = min(least, food[action]), max(most, food[action])
    is_calm = scratch[_THREAT, maze_map.cell_of[state]] < taste.gamma**_CALM_STEPS
    for action in range(ACTIONS):
        if not tries[action]:
            out[action, 0] = _UNKNOWN if exploring and is_calm else -_UNKNOWN
            continue
        room = scratch[_ROOM, action] + 1e-30
        out[action, 0] = (
            (food[action] - least) / (most - least + 1e-30)
            - taste.ghost * scratch[_DANGER, action]
            + taste.room * np.log(room / (room + _ENOUGH_ROOM))
        )


@compiled
def _nearness(heads: Array, cell: int) -> float:
    return max(heads[0, cell], heads[1, cell], heads[2, cell], heads[3, cell])


@compiled
def _weigh_objects(
    table: Array, heads: Array, maze_map: MazeMap, taste: Record, objects: Array, scratch: Array
) -> None:
    """Ghosts come first in the list, so a power pellet knows how near they are."""
    wanted, threat = scratch[_WANTED], scratch[_THREAT]
    is_feast, has_time = False, field(objects, 0, STEPS_EDIBLE) > taste.last_steps
    crowd = 0.0
    for row in range(PLAYER_ROW + 1, len(objects) // COLUMNS):
        kind = field(objects, row, KIND)
        if kind == NOTHING:
            break
        if kind < PELLET:  # it moves
            is_feast |= kind == EDIBLE_GHOST and has_time
            state = maze_map.locate(objects, row)
            if state < 0:
                continue
            cell = maze_map.cell_of[state]
            if kind == FRUIT:
                wanted[cell] += taste.fruit
            elif kind == EDIBLE_GHOST and has_time:
                wanted[cell] += taste.edible_ghost
            else:
                # A ghost can go where the player can, so her own heads say how soon.
                for other in range(NOVELTY):
                    threat[other] = max(threat[other], _nearness(table[state], other))
                threat[cell] = 1
                crowd += _nearness(heads, cell)
                for action in range(ACTIONS):
                    scratch[_DANGER, action] += (heads[action, cell] / taste.gamma) ** 6
        elif maze_map.cell_under(objects, row) >= 0:
            cell = maze_map.cell_under(objects, row)
            power = -taste.power_pellet if is_feast else 1 + taste.power_pellet * crowd
            # Far pellets count for less, or they would hold her between them.
            wanted[cell] += (taste.pellet if kind == PELLET else power) * _nearness(
                heads, cell
            ) ** 2


@compiled
def _weigh_cells(heads: Array, cells: int, taste: Record, scratch: Array) -> None:
    """A cell is room for an action if she would then reach it well before every ghost."""
    wanted, threat, safety = scratch[_WANTED], scratch[_THREAT], scratch[_SAFETY]
    lead, pace = np.float32(taste.gamma**-taste.margin), np.float32(1 / taste.ghost_pace)
    for cell in range(cells):
        threat[cell] **= pace
    for action in range(ACTIONS):
        room = 0.0
        for cell in range(cells):
            odds = np.float64(threat[cell] * lead / (heads[action, cell] + np.float32(1e-12)))
            first = 1 / (1 + odds**16)
            room, safety[cell] = room + first, max(safety[cell], first)
        scratch[_ROOM, action] = room
    for cell in range(cells):
        if wanted[cell]:
            worth = wanted[cell] * (_UNSAFE_SHARE + safety[cell])
            for action in range(ACTIONS):
                scratch[_FOOD, action] += worth * heads[action, cell]
