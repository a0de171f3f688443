"""Large dense layers on a CPU, in compiled code that leaves out each input that is zero.

Their weights fill no cache, so each pass reads a row of them once, for all the samples that use it.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from rlbench.core.jit import Array, compiled, kernel
from rlbench.core.threads import share_count, threaded
from rlbench.q.mlp import simd, sparse
from rlbench.q.mlp.matrix import NARROW, Matrix, Span, aligned_zeros, clear
from rlbench.q.mlp.simd import load, multiply_add, pointer, store

_LARGE = 2**16  # weights
_STRIP = 64  # outputs, whose sums are held in registers
_INPUTS_AT_ONCE = 64
_CHUNK = 32  # outputs, on the way back


def is_large(weight: Tensor) -> bool:
    """Of weights indexed [trial, input, output]."""
    if weight.dim() != 3 or not weight.is_cpu:
        return False
    _, inputs, outputs = weight.shape
    return (
        inputs * outputs > _LARGE and outputs > NARROW and inputs % NARROW == outputs % NARROW == 0
    )


class LargeLayer(torch.autograd.Function):
    """`baddbmm`, for an `x` that is data or comes from a ReLU. It fills in `weight.grad`."""

    @staticmethod
    def forward(context: Any, bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x := x.contiguous(), weight)
        shares, (biases, inputs, matrices) = share_count(), _arrays(bias, x, weight)
        out = np.empty((*x.shape[:2], weight.shape[2]), np.float32)
        for t, matrix in enumerate(matrices):
            strips = -(-matrix.shape[1] // _STRIP)
            parts = aligned_zeros(shares, len(out[t]), strips * _STRIP)
            copies = aligned_zeros(shares, strips, _INPUTS_AT_ONCE, _STRIP)
            scratch = aligned_zeros(shares, 1 + len(out[t]), _STRIP)
            _forward(shares, inputs[t], matrix, parts, copies, scratch)
            out[t] = parts.sum(axis=0)[:, : matrix.shape[1]] + biases[t]
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (x, weight), slope = context.saved_tensors, slopes[0]
        earlier, shares, rows = np.zeros(x.shape, np.float32), share_count(), x.shape[1]
        lists = np.empty((shares, rows), np.int64), np.empty((shares, rows), np.float32)
        for seen, matrix, deltas, gradient, out in zip(
            *_arrays(x, weight, slope, weight.grad), earlier, strict=True
        ):
            live = np.flatnonzero(deltas.any(axis=0))  # after a ReLU, most outputs have no slope
            packed = aligned_zeros(rows + 2 * shares, -(-len(live) // _CHUNK) * _CHUNK)
            packed[:rows, : len(live)] = deltas[:, live]
            _backward(shares, seen, matrix, live, packed, gradient, out, *lists)
        is_wanted = context.needs_input_grad[1]
        return slope.sum(1, True), torch.from_numpy(earlier) if is_wanted else None, None


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().numpy() for tensor in tensors]


@threaded
def _forward(
    shares: int, seen: Array, matrix: Array, parts: Array, copies: Array, scratch: Array
) -> None:
    for share in prange(shares):
        for first in range(share * _INPUTS_AT_ONCE, len(matrix), shares * _INPUTS_AT_ONCE):
            _add_inputs(first, seen, matrix, parts[share], copies[share], scratch[share])


@kernel
def _add_inputs(
    first: int, seen: Array, matrix: Array, sums: Array, copies: Array, scratch: Array
) -> None:
    """Copies the weights into strips first, since rows so far apart would evict each other.

    `scratch` has a row of zeros, and then one for each sample.
    """
    like, count = simd.zeros(_STRIP), min(_INPUTS_AT_ONCE, len(matrix) - first)
    for i in range(count):
        for at in range(0, matrix.shape[1], NARROW):
            weights = load(simd.zeros(NARROW), pointer(matrix[first + i], 0), at)
            store(weights, pointer(copies[at // _STRIP, i], 0), at % _STRIP)
    a = Matrix(pointer(seen, first), len(matrix), 1)
    zeros, out = pointer(scratch, 0), pointer(scratch, _STRIP)
    lengths = Span(zeros, len(seen)), Span(zeros, count), Span(zeros, _STRIP)
    for strip in range(len(copies)):
        sparse.product(None, a, pointer(copies[strip], 0), zeros, -np.inf, out, *lengths, _STRIP)
        for sample in range(len(seen)):
            row = pointer(sums[sample], strip * _STRIP)
            store(simd.add(load(like, row, 0), load(like, out, sample * _STRIP)), row, 0)


@threaded
def _backward(
    shares: int,
    seen: Array,
    matrix: Array,
    live: Array,
    packed: Array,
    gradient: Array,
    earlier: Array,
    samples: Array,
    values: Array,
) -> None:
    """`packed` has the live outputs' slopes for each sample, then two spare rows for each share."""
    for share in prange(shares):
        weights, sums = packed[len(seen) + 2 * share], packed[len(seen) + 2 * share + 1]
        for unit in range(len(matrix) * share // shares, len(matrix) * (share + 1) // shares):
            count = _list_users(seen, unit, samples[share], values[share])
            clear(pointer(gradient[unit], 0), gradient.shape[1])
            if count:
                _gather(matrix[unit], live, weights)
                clear(pointer(sums, 0), len(sums))
                for j in range(count):
                    sample, value = samples[share, j], values[share, j]
                    earlier[sample, unit] = _pass_back(packed[sample], value, weights, sums)
                _scatter(sums, live, gradient[unit])


@compiled
def _list_users(seen: Array, unit: int, samples: Array, values: Array) -> int:
    count = 0
    for sample in range(len(seen)):
        samples[count], values[count] = sample, seen[sample, unit]
        count += seen[sample, unit] != 0
    return count


@compiled
def _gather(row: Array, places: Array, out: Array) -> None:
    for i in range(len(places)):
        out[i] = row[places[i]]


@compiled
def _scatter(numbers: Array, places: Array, row: Array) -> None:
    for i in range(len(places)):
        row[places[i]] = numbers[i]


@compiled
def _pass_back(deltas: Array, value: float, weights: Array, gradient: Array) -> float:
    """For one input of one sample: adds to its weights' gradient, and returns its slope."""
    like = slope = simd.zeros(_CHUNK)
    for at in range(0, len(deltas), _CHUNK):
        some, sums = load(like, pointer(deltas, 0), at), pointer(gradient, 0)
        slope = multiply_add(some, load(like, pointer(weights, 0), at), slope)
        store(multiply_add(value, some, load(like, sums, at)), sums, at)
    return simd.total(slope)
