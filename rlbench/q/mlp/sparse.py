"""Matrix products that leave out each zero of the left matrix. After ReLU, half or more are."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from rlbench.core.jit import compiled, kernel_or
from rlbench.core.team import Team
from rlbench.q.mlp import simd, tiles
from rlbench.q.mlp.matrix import Matrix, Span
from rlbench.q.mlp.simd import WIDTH, pointer

IS_USED = WIDTH == 8  # whether it gains with AVX-512 hasn't been measured
_TERMS_AT_ONCE = 64  # a bit for each; their rows of `b` stay in the nearest cache


@compiled
def suits(live: int, terms: int, columns: int) -> bool:
    """One row's sums must keep the CPU busy. And where few terms are live, a list does better."""
    return IS_USED and columns > 48 and 4 * live > terms


@kernel_or(tiles.product)
def product(
    team: Team | None,
    a: Matrix,
    b: Any,
    bias: Any,
    floor: float,
    out: Any,
    rows: Span,
    terms: Span,
    totals: Span,
    stride: int,
) -> None:
    """As in matrix.py, with the same sums. The lists must be whole, and `a`'s rows padded.

    It sets `totals` only after a ReLU.
    """
    job, column = (a, b, bias, floor, out, rows.length, terms.length, totals, stride), 0
    while column < totals.length:
        left = totals.length - column
        if left > 48:
            column += _strip(simd.zeros(64), column, *job)
        elif left > 16:
            column += _strip(simd.zeros(32), column, *job)
        else:
            column += _strip(simd.zeros(16), column, *job)


@compiled
def _strip(
    like: Any,
    column: int,
    a: Matrix,
    b: Any,
    bias: Any,
    floor: float,
    out: Any,
    rows: int,
    terms: int,
    totals: Span,
    stride: int,
) -> int:
    register, total = simd.zeros(WIDTH), like
    for first in range(0, terms, _TERMS_AT_ONCE):
        count, corner = min(_TERMS_AT_ONCE, terms - first), pointer(b, first * stride + column)
        least = floor if first + count == terms else -np.inf
        within = ~np.uint64(0) >> np.uint64(_TERMS_AT_ONCE - count)
        for row in range(rows):
            factors, made = pointer(a.origin, row * a.down + first), pointer(out, row * stride)
            wanted = np.uint64(0)
            for k in range(0, count, WIDTH):
                wanted |= np.uint64(simd.nonzero_lanes(simd.load(register, factors, k)) << k)
            wanted &= within  # the padding of a trial that has diverged isn't zero
            sums = simd.load(like, made if first else bias, column)
            while wanted:
                term = np.int64(trailing_zeros(wanted))
                weights = simd.load(like, corner, term * stride)
                sums = simd.multiply_add(factors[term], weights, sums)
                wanted &= wanted - np.uint64(1)
            simd.store(simd.at_least(sums, least), made, column)
    if floor == 0:
        for row in range(rows):
            total = simd.add(total, simd.load(like, out, row * stride + column))
        simd.store(total, totals.items, column)
    return simd.width(like)
