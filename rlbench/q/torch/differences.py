"""Lists where each image of a batch differs from the first.

A game's frames are mostly alike, and so are their feature maps, so the lists are short.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from rlbench.core.jit import Array, compiled, compiled_with_caller, kernel
from rlbench.core.threads import share_count, threaded
from rlbench.q.mlp import simd
from rlbench.q.mlp.matrix import NARROW
from rlbench.q.mlp.simd import pointer

_WIDEST = 64  # numbers compared at once, with a bit for each
_MOST_THREADS = 2  # no more have been timed beside torch's own convolution


class Differences(NamedTuple):
    """The first image's values and the others' differences from it, less the zeros."""

    starts: Array  # [image, row, column], and one more column: where that pixel's entries begin
    places: Array  # in its row: column × channels + channel
    values: Array

    @classmethod
    def of(cls, images: Array, floor: float) -> "Differences":
        """Of the images with every number raised to at least `floor`."""
        (count, height, width, channels), shares = images.shape, share_count()
        starts = np.empty((count, height, width + 1), np.uint32)
        room = images.size // height * (height + shares)
        found = cls(starts, np.empty(room, np.uint32), np.empty(room, np.float32))
        _find(shares, images.reshape(count, height, -1), floor, _columns(width, channels), *found)
        return found


@functools.cache
def _columns(width: int, channels: int) -> Array:
    return np.arange(width * channels) // channels


def suits(images: Tensor, filters: Sequence[int]) -> bool:
    """Of images indexed [trial, image, feature]."""
    if not images.is_cpu or torch.get_num_threads() > _MOST_THREADS:
        return False
    frames = images.numpy()
    are_alike = 2 * np.count_nonzero(frames[:, 0] != frames[:, -1]) < frames[:, 0].size
    return bool(are_alike) and all(count % NARROW == 0 for count in filters)


def after_a_typical_one(images: Tensor, shape: Sequence[int]) -> Tensor:
    """As floats, with the channels last. A batch starts with a median, which lacks what moves."""
    frames, (channels, *sides) = np.ascontiguousarray(images.numpy()), shape
    count = frames.shape[1] + (frames.shape[1] >= 8)
    out = np.empty((len(frames), count, *sides, channels), np.float32)
    for given, made in zip(frames, out, strict=True):
        planes = given.reshape(len(given), channels, -1)
        _arrange(share_count(), planes, made.reshape(count, -1))
    return torch.from_numpy(out)


@threaded
def _arrange(shares: int, planes: Array, out: Array) -> None:
    extra = len(out) - len(planes)
    for share in prange(shares):
        for i in range(share, len(planes), shares):
            _interleave(planes[i], out[i + extra])
    for at in range(out.shape[1] * extra):
        a, b, c = out[1, at], out[2, at], out[3, at]
        out[0, at] = max(min(a, b), min(max(a, b), c))


@kernel
def _interleave(planes: Array, out: Array) -> None:
    channels, pixels = planes.shape
    if channels == 1:  # apart, so that it is vectorised
        for at in range(pixels):
            out[at] = planes[0, at]
        return
    for channel in range(channels):
        for at in range(pixels):
            out[at * channels + channel] = planes[channel, at]


@threaded
def _find(
    shares: int,
    images: Array,
    floor: float,
    columns: Array,
    starts: Array,
    places: Array,
    values: Array,
) -> None:
    """`images` is [image, row, place], and `columns` has each place's."""
    for share in prange(shares):
        end = len(places) // shares * int(share)
        for y in range(share, images.shape[1], shares):
            end = _find_in_row(y, images, floor, columns, Differences(starts, places, values), end)


@kernel
def _find_in_row(
    y: int, images: Array, floor: float, columns: Array, found: Differences, end: int
) -> int:
    """Lists the entries from `end` on, and returns their new end."""
    (count, _, length), least = images.shape, np.float32(floor)
    places, values = pointer(found.places, 0), pointer(found.values, 0)
    wide, narrow = simd.zeros(_WIDEST), simd.zeros(NARROW)
    for i in range(count):
        row, first = pointer(images[i, y], 0), pointer(images[0, y], 0)
        sign, starts = np.float32(-(i > 0)), pointer(found.starts[i, y], 0)
        for x in range(found.starts.shape[2]):
            starts[x] = 0
        starts[0] = latest = end
        at, how = 0, (sign, least)
        while at < length:
            left = length - at
            if left >= _WIDEST:
                lanes = _differing(simd.load(wide, row, at), simd.load(wide, first, at), *how)
            elif left >= NARROW:
                ours, theirs = simd.load(narrow, row, at), simd.load(narrow, first, at)
                lanes = _differing(ours, theirs, *how)
            else:
                ours = simd.load_some(narrow, row, at, left)
                lanes = _differing(ours, simd.load_some(narrow, first, at, left), *how)
            while lanes:
                place = at + np.int64(trailing_zeros(lanes))
                gap = _at_least(row[place], least) + sign * _at_least(first[place], least)
                places[end], values[end] = place, gap
                starts[pointer(columns, 0)[place] + 1] = end = end + 1
                lanes &= lanes - np.uint64(1)
            at += _WIDEST if left >= _WIDEST else NARROW
        for x in range(found.starts.shape[2]):
            starts[x] = latest = max(latest, starts[x])
    return end


@compiled_with_caller
def _differing(ours: Any, theirs: Any, sign: Any, least: Any) -> np.uint64:
    gaps = simd.multiply_add(sign, simd.at_least(theirs, least), simd.at_least(ours, least))
    return np.uint64(simd.nonzero_lanes(gaps))


@compiled
def _at_least(number: Any, least: Any) -> float:
    return least if number < least else number
