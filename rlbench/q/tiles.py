"""Tile coding: several offset grids over a box, each of which gives an observation one row.

Where `tiles` is None, an observation is a state's number, and that is its only row.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Common, Extent, compiled, extent, fixed, size

LOW, WIDTH, BINS = range(3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Tiles(NamedTuple):
    tilings: Extent
    features: Extent
    grid: Common[Array]  # [feature, LOW or WIDTH or BINS], where the width is one bin's
    offsets: Common[Array]  # [tiling, feature], in bins
    hashed_rows: int  # or 0, if every tile has a row of its own

    @classmethod
    def of(cls, grid: Array, tilings: int, rows: int) -> "Tiles":
        """Each feature shifts by its own odd stride, which takes it through every offset."""
        strides = (n for n in itertools.count(1, 2) if math.gcd(n, tilings) == 1)
        shifts = np.outer(range(tilings), list(itertools.islice(strides, len(grid))))
        offsets = shifts % tilings / tilings
        features = fixed(len(grid)) if len(grid) <= 8 else len(grid)
        hashed = rows if rows < tile_count(grid, tilings) else 0
        return cls(extent(tilings), features, np.array(grid, float), offsets, hashed)


def tile_count(grid: Array, tilings: int) -> int:
    """An offset grid needs one more tile across each feature."""
    count = tilings
    for bins in grid[:, BINS].tolist():
        count *= int(bins) + (tilings > 1)
    return count


@compiled
def active(tiles: Tiles | None) -> int:
    if tiles is None:
        return 1
    return size(tiles.tilings)


@compiled
def row_of(tiles: Tiles | None, seen: Array, tiling: int) -> Any:
    """A value beyond its bounds counts as the nearest within them."""
    if tiles is None:
        return np.uint64(seen[0])
    row, spare = np.uint64(tiling), size(tiles.tilings) > 1
    for i in range(size(tiles.features)):
        bins = tiles.grid[i, BINS]
        place = (seen[i] - tiles.grid[i, LOW]) / tiles.grid[i, WIDTH]
        place = min(place, bins - 1e-6) if place > 0 else 0.0
        factor = _MIXER if tiles.hashed_rows else np.uint64(np.int64(bins) + spare)
        row = row * factor + np.uint64(np.int64(place + tiles.offsets[tiling, i]))
    if tiles.hashed_rows:
        row = (row ^ (row >> np.uint64(29))) * _MIXER >> np.uint64(32)
        row = row * np.uint64(tiles.hashed_rows) >> np.uint64(32)
    return row
