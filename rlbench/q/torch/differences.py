"""Convolutions on a CPU, computed from where each image differs from the first of its batch.

A game's frames are mostly alike, and so are their feature maps. A convolution is linear, so the
first image is convolved whole, and the others cost only their differences from it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from rlbench.core.jit import Array, compiled, kernel
from rlbench.q.mlp import simd
from rlbench.q.mlp.matrix import NARROW
from rlbench.q.mlp.simd import pointer

_DOUBLE, _WIDEST = 32, 64
_FORWARD, _TO_WEIGHTS, _BACK = range(3)
_MOST_THREADS = 2  # with more, torch's own convolution is quicker


class Differences(NamedTuple):
    """The first image's values and the others' differences from it, less the zeros."""

    starts: Array  # [image, row, column], and one more column: where that pixel's entries begin
    places: Array  # in its row: column × channels + channel
    values: Array

    @classmethod
    def of(cls, images: Array) -> "Differences":
        count, height, width, channels = images.shape
        starts = np.zeros((count, height, width + 1), np.uint32)
        found = cls(starts, *(np.empty(images.size, kind) for kind in (np.uint32, np.float32)))
        _find(images.reshape(count, height, -1), np.arange(width * channels) // channels, found)
        return found


def suits(images: Tensor, filters: Sequence[int]) -> bool:
    """Of images indexed [trial, image, feature]."""
    if not images.is_cpu or torch.get_num_threads() > _MOST_THREADS:
        return False
    are_alike = 2 * torch.count_nonzero(images[:, 0] != images[:, -1]) < images[:, 0].numel()
    return bool(are_alike) and all(count % NARROW == 0 for count in filters)


def after_a_typical_one(images: Tensor) -> Tensor:
    """Puts the median of three first, which lacks whatever moves. It pays only in a batch."""
    if images.shape[1] < 8:
        return images
    a, b, c = images[:, :3].split(1, dim=1)
    return torch.cat([c.clamp(a.minimum(b), a.maximum(b)), images], dim=1)


class Convolution(torch.autograd.Function):
    """From [trial, image, row, column, channel], which is data or comes from a ReLU, to the same.

    `weight` is [trial, row × column × channel, filter].
    """

    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor, side: int, stride: int
    ) -> Tensor:
        sides = [(length - side) // stride + 1 for length in x.shape[2:4]]
        out = torch.empty(*x.shape[:2], *sides, weight.shape[2])
        found = list(map(Differences.of, x.detach().contiguous().numpy()))
        context.saved = found, (weight := weight.detach()), side, stride, x.shape
        out[:, 0] = bias[:, None, None]
        for each, matrix, sums in zip(found, weight.numpy(), out.numpy(), strict=True):
            _slide(each, side, stride, matrix, sums, _FORWARD, sums)
        return out

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        """Where two images agree they share a unit, and the first takes the slope of both."""
        (found, weight, side, stride, shape), slope = context.saved, slopes[0].contiguous()
        slope[:, 0] = slope.sum(dim=1)
        gradient = torch.zeros_like(weight)
        earlier = torch.zeros(shape) if context.needs_input_grad[0] else None
        for t, each in enumerate(found):
            deltas = slope[t].numpy()
            _slide(each, side, stride, gradient[t].numpy(), deltas, _TO_WEIGHTS, deltas)
            if earlier is not None:
                _slide(each, side, stride, weight[t].numpy(), deltas, _BACK, earlier[t].numpy())
        if earlier is not None:
            earlier[:, 0] -= earlier[:, 1:].sum(dim=1)
        return earlier, gradient, slope[:, 0].sum(dim=(1, 2)), None, None


@kernel
def _find(images: Array, columns: Array, found: Differences) -> None:
    """`images` is [image, row, place], and `columns` has each place's."""
    (count, height, length), like, end = images.shape, simd.zeros(NARROW), 0
    places, values = pointer(found.places, 0), pointer(found.values, 0)
    for i, y in np.ndindex(count, height):
        row, first = pointer(images[i, y], 0), pointer(images[0, y], 0)
        share, starts = np.float32(-(i > 0)), pointer(found.starts[i, y], 0)
        starts[0] = latest = end
        for at in range(0, length, NARROW):
            left = length - at
            if left >= NARROW:
                ours, theirs = simd.load(like, row, at), simd.load(like, first, at)
            else:
                ours, theirs = (
                    simd.load_some(like, row, at, left),
                    simd.load_some(like, first, at, left),
                )
            lanes = simd.nonzero_lanes(simd.multiply_add(share, theirs, ours))
            while lanes:
                place = at + trailing_zeros(lanes)
                places[end], values[end] = place, row[place] + share * first[place]
                starts[pointer(columns, 0)[place] + 1] = end = end + 1
                lanes &= lanes - 1
        for x in range(found.starts.shape[2]):
            starts[x] = latest = max(latest, starts[x])


@kernel
def _slide(
    found: Differences, side: int, stride: int, matrix: Array, out: Array, way: int, earlier: Array
) -> None:
    job = found, side, stride, matrix, out, way, earlier
    if matrix.shape[1] % _WIDEST == 0:
        _slide_by(simd.zeros(_WIDEST), *job)
    elif matrix.shape[1] % _DOUBLE == 0:
        _slide_by(simd.zeros(_DOUBLE), *job)
    else:
        _slide_by(simd.zeros(NARROW), *job)


@compiled
def _slide_by(
    like: Any,
    found: Differences,
    side: int,
    stride: int,
    matrix: Array,
    out: Array,
    way: int,
    earlier: Array,
) -> None:
    """Takes one row of the filters at a time, so that it stays in the cache.

    Forward, it fills in `out`, whose first image comes with the biases. Otherwise `out` holds
    slopes, and it adds to the gradient in `matrix`, or to the inputs' slopes in `earlier`.
    """
    (count, rows, columns, filters), channels = out.shape, len(matrix) // side**2
    places, values = pointer(found.places, 0), pointer(found.values, 0)
    for i, f, dy, y in np.ndindex(count, filters // simd.width(like), side, rows):
        source, first_filter = y * stride + dy, f * simd.width(like)
        starts, line = pointer(found.starts[i, source], 0), pointer(out[i, y], first_filter)
        if way == _FORWARD and dy == 0:
            whole = pointer(out[0, y], first_filter)
            for at in range(0, columns * filters, filters):
                simd.store(simd.load(like, whole, at), line, at)
        inputs = pointer(earlier[i, source * (way == _BACK)], 0)
        for x in range(columns * (starts[0] < starts[found.starts.shape[2] - 1])):
            first, last = starts[x * stride], starts[x * stride + side]
            if first == last:
                continue
            corner = pointer(matrix, (dy * side - x * stride) * channels * filters + first_filter)
            vector = simd.load(like, line, x * filters)
            if way == _FORWARD:
                for j in range(first, last):
                    weights = simd.load(like, corner, places[j] * filters)
                    vector = simd.multiply_add(values[j], weights, vector)
                simd.store(vector, line, x * filters)
            elif way == _TO_WEIGHTS:
                for j in range(first, last):
                    at = places[j] * filters
                    simd.store(
                        simd.multiply_add(values[j], vector, simd.load(like, corner, at)),
                        corner,
                        at,
                    )
            else:
                for j in range(first, last):
                    weights = simd.load(like, corner, places[j] * filters)
                    inputs[places[j]] += simd.total(simd.multiply(vector, weights))
