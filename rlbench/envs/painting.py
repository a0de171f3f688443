"""Pictures of the grid worlds, for videos."""

import numpy as np

from rlbench.core.jit import Array
from rlbench.envs.grid import BONUS, FLOOR, KINDS

AGENT, BODY = len(KINDS), len(KINDS) + 1
PALETTE = np.array(
    [
        (52, 58, 64),  # wall
        (244, 241, 234),  # floor
        (190, 220, 240),  # start
        (0, 158, 115),  # goal
        (213, 94, 0),  # hole
        (240, 200, 60),  # bonus
        (0, 114, 178),  # agent
        (86, 180, 233),  # a snake's body
    ],
    np.uint8,
)
_SIDE = 320  # pixels, roughly


def paint_cells(cells: Array) -> Array:
    scale = max(2, _SIDE // max(cells.shape) // 2 * 2)
    image = PALETTE[cells].repeat(scale, axis=0).repeat(scale, axis=1)
    if scale >= 8:
        image[::scale] = image[::scale] * 0.92
        image[:, ::scale] = image[:, ::scale] * 0.92
    return image


def paint_maze(grid: Array, state: Array) -> Array:
    collected, cell = divmod(int(state[0]), grid.size)
    cells = grid.copy()
    for bit, bonus in enumerate(np.flatnonzero(grid == BONUS)):
        if collected >> bit & 1:
            cells.flat[bonus] = FLOOR
    cells.flat[cell] = AGENT
    return paint_cells(cells)
