"""Convolutions on a CPU, computed from where each image differs from the first of its batch.

A convolution is linear, so the first image is convolved whole, and the others cost only their
differences from it.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from rlbench.core.jit import Array, compiled, kernel
from rlbench.core.threads import share_count, threaded
from rlbench.q.mlp import simd
from rlbench.q.mlp.matrix import NARROW, Matrix, aligned_empty, aligned_zeros, clear, transpose
from rlbench.q.mlp.simd import pointer
from rlbench.q.torch.differences import Differences

_DOUBLE, _WIDEST = 32, 64
_CACHED = 4096  # weights that stay in the nearest cache together
_FORWARD, _TO_WEIGHTS, _BACK = range(3)


class Convolution(torch.autograd.Function):
    """From [trial, image, row, column, channel] to the same. Unless that is data, a ReLU is first.

    `scale` multiplies data, and is None after a layer. Each thread takes every nth row.
    """

    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor, stride: int, scale: float | None
    ) -> Tensor:
        inputs, filters, biases = (each.detach().numpy() for each in (x.contiguous(), weight, bias))
        (trials, count, side), shares = filters.shape[:3], share_count()
        sides = [(length - side) // stride + 1 for length in inputs.shape[2:4]]
        out, saved = aligned_empty(*inputs.shape[:2], *sides, count), []
        for t in range(trials):
            found = Differences.of(inputs[t], 0.0 if scale is None else -np.inf)
            matrix = _transposed(filters[t].reshape(count, -1), scale)
            out[t, 0] = biases[t]
            _forward(shares, *found, side, stride, matrix, out[t])
            saved.append((*found, side, stride, matrix))
        context.saved = inputs, saved, filters.shape, scale
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        """Where two images agree they share a unit, and the first takes the slope of both."""
        (inputs, saved, shape, scale), slope = context.saved, slopes[0].contiguous().numpy()
        shares, is_data = share_count(), scale is not None
        earlier = aligned_empty(*((len(inputs), 0, 0, 0, 0) if is_data else inputs.shape))
        gradient = np.empty(shape, np.float32)
        for t, (*job, matrix) in enumerate(saved):
            parts = aligned_zeros(shares, *matrix.shape)
            _add_to_first(shares, slope[t].reshape(len(slope[t]), -1))
            _backward(shares, *job, matrix, slope[t], parts, inputs[t], earlier[t])
            gradient[t] = _transposed(parts.sum(axis=0), scale).reshape(shape[1:])
        found = map(torch.from_numpy, (gradient, slope[:, 0].sum(axis=(1, 2))))
        return None if is_data else torch.from_numpy(earlier), *found, None, None


def _transposed(matrix: Array, scale: float | None) -> Array:
    """Filters are stored one after another, and used side by side."""
    if matrix.shape[0] % NARROW or matrix.shape[1] % NARROW:  # ours moves only whole vectors
        out = matrix.T.copy()
    else:
        _transpose(matrix, out := aligned_empty(*matrix.shape[::-1]))
    return out if scale is None else np.multiply(out, np.float32(scale), out=out)


@kernel
def _transpose(matrix: Array, out: Array) -> None:
    rows, columns = matrix.shape
    transpose(None, Matrix(pointer(matrix, 0), columns, 1), rows, columns, pointer(out, 0), rows)


@threaded
def _forward(
    shares: int,
    starts: Array,
    places: Array,
    values: Array,
    side: int,
    stride: int,
    matrix: Array,
    out: Array,
) -> None:
    """The first image of `out` comes with the biases."""
    for share in prange(shares):
        for y in range(share, out.shape[1], shares):
            found = Differences(starts, places, values)
            for dy in range(side):
                _slide(_FORWARD, found, 0, 1, y, dy, side, stride, matrix, out, out)
            for dy in range(side):
                _slide(_FORWARD, found, 1, len(out), y, dy, side, stride, matrix, out, out)


@threaded
def _add_to_first(shares: int, images: Array) -> None:
    length = images.shape[1] // NARROW
    for share in prange(shares):
        first, stop = length * share // shares * NARROW, length * (share + 1) // shares * NARROW
        for i in range(1, len(images)):
            _add(pointer(images[i], first), pointer(images[0], first), stop - first)


@compiled
def _add(source: Any, sums: Any, count: int) -> None:
    like = simd.zeros(NARROW)
    for at in range(0, count, NARROW):
        simd.store(simd.add(simd.load(like, sums, at), simd.load(like, source, at)), sums, at)


@threaded
def _backward(
    shares: int,
    starts: Array,
    places: Array,
    values: Array,
    side: int,
    stride: int,
    matrix: Array,
    deltas: Array,
    gradients: Array,
    inputs: Array,
    earlier: Array,
) -> None:
    """Goes by the rows of the inputs. If `earlier` has room, it gets their slopes."""
    for share in prange(shares):
        for source in range(share, inputs.shape[1], shares):
            found, count = Differences(starts, places, values), len(deltas)
            for i in range(len(earlier)):
                clear(pointer(earlier[i, source], 0), inputs.shape[2] * inputs.shape[3])
            for dy in range(source % stride, min(side, source + 1), stride):
                y = (source - dy) // stride
                if y < deltas.shape[1]:
                    part = gradients[share]
                    _slide(_TO_WEIGHTS, found, 0, count, y, dy, side, stride, part, deltas, deltas)
                    wanted = len(earlier)
                    _slide(_BACK, found, 0, wanted, y, dy, side, stride, matrix, deltas, earlier)
            if len(earlier):
                _through_relu(found, source, inputs, earlier)


@kernel
def _through_relu(found: Differences, y: int, inputs: Array, slopes: Array) -> None:
    """First, the first image gives up the slopes of the units that others don't share with it."""
    first, last = pointer(slopes[0, y], 0), found.starts.shape[2] - 1
    for i in range(1, len(slopes)):
        row, seen = pointer(slopes[i, y], 0), pointer(inputs[i, y], 0)
        for j in range(found.starts[i, y, 0], found.starts[i, y, last]):
            at = found.places[j]
            first[at] -= row[at]
            row[at] *= np.float32(seen[at] > 0)
    seen = pointer(inputs[0, y], 0)
    for at in range(slopes.shape[2] * slopes.shape[3]):
        first[at] *= np.float32(seen[at] > 0)


@kernel
def _slide(
    way: int,
    found: Differences,
    first: int,
    stop: int,
    y: int,
    dy: int,
    side: int,
    stride: int,
    matrix: Array,
    out: Array,
    earlier: Array,
) -> None:
    job = way, found, first, stop, y, dy, side, stride, matrix, out, earlier
    if matrix.shape[1] % _WIDEST == 0:
        _slide_by(simd.zeros(_WIDEST), *job)
    elif matrix.shape[1] % _DOUBLE == 0:
        _slide_by(simd.zeros(_DOUBLE), *job)
    else:
        _slide_by(simd.zeros(NARROW), *job)


@compiled
def _slide_by(
    like: Any,
    way: int,
    found: Differences,
    first_image: int,
    stop: int,
    y: int,
    dy: int,
    side: int,
    stride: int,
    matrix: Array,
    out: Array,
    earlier: Array,
) -> None:
    """Slides row `dy` of the filters along row `y` of these images, a cacheful at a time.

    Forward, it adds to `out`. Otherwise `out` holds slopes, and it adds to the gradient in
    `matrix`, or to the inputs' slopes in `earlier`.
    """
    (_, _, columns, filters), channels = out.shape, len(matrix) // side**2
    places, values, source = pointer(found.places, 0), pointer(found.values, 0), y * stride + dy
    span = max(1, _CACHED // (channels * filters))
    for strip, part in np.ndindex(filters // simd.width(like), -(-side // span)):
        first_filter, left = strip * simd.width(like), part * span
        right = min(side, left + span)
        for i in range(first_image, stop):
            starts, line = pointer(found.starts[i, source], 0), pointer(out[i, y], first_filter)
            if way == _FORWARD and dy == left == 0:
                whole = pointer(out[0, y], first_filter)
                for at in range(0, columns * filters, filters):
                    simd.store(simd.load(like, whole, at), line, at)
            inputs = pointer(earlier[i, source * (way == _BACK)], 0)
            for x in range(columns * (starts[0] < starts[found.starts.shape[2] - 1])):
                first, last = starts[x * stride + left], starts[x * stride + right]
                if first == last:
                    continue
                pixel = dy * side - x * stride
                corner = pointer(matrix, pixel * channels * filters + first_filter)
                vector = simd.load(like, line, x * filters)
                if way == _FORWARD:
                    for j in range(first, last):
                        weights = simd.load(like, corner, places[j] * filters)
                        vector = simd.multiply_add(values[j], weights, vector)
                    simd.store(vector, line, x * filters)
                elif way == _TO_WEIGHTS:
                    for j in range(first, last):
                        at = places[j] * filters
                        sums = simd.multiply_add(values[j], vector, simd.load(like, corner, at))
                        simd.store(sums, corner, at)
                else:
                    for j in range(first, last):
                        weights = simd.load(like, corner, places[j] * filters)
                        inputs[places[j]] += simd.dot(vector, weights)
