"""The matrix kernels of a team on a GPU. matrix.py has a CPU's, and says what each one does.

They leave out no unit, so they read only the length of a list. They add up in the CPU's order, and
their results don't depend on the team's size.
"""

import math
from typing import Any

import numpy as np

from rlbench.core.team import Team, meet, share
from rlbench.q.mlp import simd
from rlbench.q.mlp.simd import pointer

SIDE = 4
"""Of the square of sums that one thread holds."""
PARTIAL_SUMS = 32


def product(
    team: Team,
    a: Any,
    b: Any,
    bias: Any,
    floor: float,
    out: Any,
    rows: Any,
    terms: Any,
    totals: Any,
    stride: int,
) -> None:
    like, last = simd.zeros(SIDE), rows.length - 1
    strips, gap = stride // SIDE, last // SIDE + 1
    for tile in share(team, gap * strips):
        # A tile's rows lie far apart, so that neighbouring threads read different banks of memory.
        first = np.int64(np.uint32(tile) // np.uint32(strips))
        picks = (
            first,
            min(first + gap, last),
            min(first + 2 * gap, last),
            min(first + 3 * gap, last),
        )
        column = SIDE * (tile - first * strips)
        sums = simd.repeated(simd.load(like, bias, column), picks)
        for k in range(terms.length):
            row = simd.load(like, b, k * stride + column)
            sums = simd.add_outer(sums, pointer(a.origin, k * a.across), picks, a.down, row)
        simd.store_rows(sums, floor, pointer(out, column), picks, stride)


def transpose(team: Team, source: Any, rows: int, columns: int, out: Any, stride: int) -> None:
    for cell in share(team, rows * columns):
        i = np.int64(np.uint32(cell) // np.uint32(columns))
        j = cell - i * columns
        out[j * stride + i] = source.origin[i * source.down + j]


def norm(team: Team, vector: Any, scratch: Any) -> float:
    for first in share(team, PARTIAL_SUMS):
        squares = np.float32(0)
        for i in range(first, len(vector), PARTIAL_SUMS):
            squares += vector[i] * vector[i]
        scratch[first] = squares
    meet(team)
    total = np.float32(0)
    for first in range(PARTIAL_SUMS):
        total += scratch[first]
    return math.sqrt(total)
