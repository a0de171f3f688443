"""Small dense matrix products. Row lengths are multiples of the vector width."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, compiled, compiled_with_caller, fixed, kernel_or
from rlbench.core.team import Team
from rlbench.q.mlp import simd, tiles
from rlbench.q.mlp.simd import WIDTH, pointer

NARROW = 16
"""Rows are padded to a multiple of this. In a layer no wider, no unit is worth leaving out."""
_ONE_ROW, _FOUR_ROWS, _EIGHT_ROWS, _TWELVE_ROWS, _MOST_ROWS = map(fixed, (1, 4, 8, 12, WIDTH // 2))


class Matrix(NamedTuple):
    """Element (i, j) is `origin[i * down + j * across]`."""

    origin: Any
    down: int
    across: int


class Span(NamedTuple):
    """A list that costs two words to pass to a kernel, where an array costs seven."""

    items: Any
    length: int


def padded(length: int, on_gpu: bool) -> int:
    multiple = tiles.SIDE if on_gpu else NARROW
    return -(-length // multiple) * multiple


def stride_for(length: int, on_gpu: bool) -> int:
    """Rows that lie a large power of two apart would crowd into a few of a CPU's cache sets."""
    wide = padded(length, on_gpu)
    return wide + NARROW * (wide % 128 == 0 and not on_gpu)


def aligned_zeros(*shape: int) -> Array:
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> Array:
    return _aligned(np.empty, shape)


def _aligned(make: Callable[..., Array], shape: tuple[int, ...]) -> Array:
    """Starts on a cache line: a vector that straddles two costs double."""
    raw = make(math.prod(shape) + 16, np.float32)
    skip = -raw.ctypes.data % 64 // 4
    return raw[skip : len(raw) - 16 + skip].reshape(shape)


@compiled
def clear(start: Any, count: int) -> None:
    for i in range(count):
        start[i] = 0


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
    """out = max(a @ b + bias, floor), for the listed rows of `a`, over the listed rows of `b`.

    `totals` has an entry for each column, and gets that column's sum, with some rows repeated.
    Narrow products skip that, and take their lists to be whole. Unless `a.across` is 1, the list
    of terms must be whole. `stride` is `b`'s and `out`'s.
    """
    narrow, register, column = simd.zeros(NARROW), simd.zeros(WIDTH), 0
    is_thin = WIDTH < NARROW and totals.length <= WIDTH and rows.length >= 8
    if totals.length <= NARROW:  # with constants for strides, a tile has next to no overhead
        rest = b, bias, floor, out, rows.length, terms.length
        if a.down == NARROW and not 1 < rows.length < WIDTH // 2:
            down = Matrix(a.origin, NARROW, 1)
            if is_thin:
                _whole(register, _EIGHT_ROWS, down, *rest)
            elif rows.length > 1:
                _whole(narrow, _MOST_ROWS, down, *rest)
            else:
                _whole(narrow, _ONE_ROW, down, *rest)
            return
        if a.across == NARROW and rows.length >= 4:
            across = Matrix(a.origin, 1, NARROW)
            if is_thin:
                _whole(register, _EIGHT_ROWS, across, *rest)
            elif WIDTH == 16 and rows.length == 12:
                _whole(narrow, _TWELVE_ROWS, across, *rest)
            elif WIDTH == 16 and rows.length >= 8:
                _whole(narrow, _EIGHT_ROWS, across, *rest)
            else:
                _whole(narrow, _FOUR_ROWS, across, *rest)
            return
    job = a, b, bias, floor, out, rows, terms, totals, stride
    while column < totals.length:
        left = totals.length - column
        if WIDTH == 16 and left > 48 and rows.length > 1:  # it has twice as many registers, too
            column += _strip(simd.zeros(64), _FOUR_ROWS, column, *job)
        elif WIDTH == 16 and left > NARROW:
            column += _strip(simd.zeros(32), _FOUR_ROWS, column, *job)
        elif is_thin or (WIDTH == 16 and rows.length > 4):
            column += _strip(register, _EIGHT_ROWS, column, *job)
        elif rows.length > 1:
            column += _strip(narrow, _FOUR_ROWS, column, *job)
        else:
            column += _strip(narrow, _ONE_ROW, column, *job)


@compiled
def _whole(
    like: Any,
    height: Any,
    a: Matrix,
    b: Any,
    bias: Any,
    floor: float,
    out: Any,
    rows: int,
    terms: int,
) -> None:
    """For narrow matrices. The last tile may overlap the one before."""
    picks = simd.numbered(height)
    for first in range(0, rows, len(height)):
        row = min(first, rows - len(height))
        sums = simd.repeated(simd.load(like, bias, 0), height)
        for k in range(terms):
            source = pointer(a.origin, row * a.down + k * a.across)
            sums = simd.add_outer(sums, source, picks, a.down, simd.load(like, b, k * NARROW))
        _store(like, sums, floor, pointer(out, row * NARROW), picks, NARROW)


@compiled
def _strip(
    like: Any,
    height: Any,
    column: int,
    a: Matrix,
    b: Any,
    bias: Any,
    floor: float,
    out: Any,
    rows: Span,
    terms: Span,
    totals: Span,
    stride: int,
) -> int:
    """One vector's worth of columns, with a few rows' sums in registers. Returns how many."""
    total, has_gaps = like, terms.length > 0 and terms.items[terms.length - 1] >= terms.length
    for first in range(0, rows.length, len(height)):
        picks = simd.picked(rows.items, first, rows.length - 1, height)
        sums = simd.repeated(simd.load(like, bias, column), height)
        if has_gaps:  # each of these loops has as few instructions as can be
            for term in range(terms.length):
                k = terms.items[term]
                row = simd.load(like, b, k * stride + column)
                sums = simd.add_outer(sums, pointer(a.origin, k), picks, a.down, row)
        else:
            for k in range(terms.length):
                row = simd.load(like, b, k * stride + column)
                sums = simd.add_outer(sums, pointer(a.origin, k * a.across), picks, a.down, row)
        total = simd.add(total, _store(like, sums, floor, pointer(out, column), picks, stride))
    simd.store(total, totals.items, column)
    return simd.width(like)


@compiled_with_caller
def _store(like: Any, sums: Any, floor: float, out: Any, rows: Any, stride: int) -> Any:
    if simd.width(like) < NARROW:  # another trial, which diverged, may have left NaN in the padding
        simd.store_rows(simd.repeated(like, rows), 0, pointer(out, simd.width(like)), rows, stride)
    return simd.store_rows(sums, floor, out, rows, stride)


@kernel_or(tiles.transpose)
def transpose(
    team: Team | None, source: Matrix, rows: int, columns: int, out: Any, stride: int
) -> None:
    """`out` gets a row for each column. What those hold past `rows` is zero."""
    for i in range(0, rows, WIDTH):
        for j in range(0, columns, WIDTH):
            corner, there = pointer(source.origin, i * source.down + j), j * stride + i
            simd.transpose_square(
                corner, source.down, rows - i, pointer(out, there), stride, columns - j
            )


@kernel_or(tiles.norm)
def norm(team: Team | None, vector: Array, scratch: Array) -> float:
    start, squares = pointer(vector, 0), simd.zeros(16)
    for i in range(0, len(vector), 16):
        chunk = simd.load(squares, start, i)
        squares = simd.multiply_add(chunk, chunk, squares)
    return math.sqrt(simd.total_in_order(squares))
