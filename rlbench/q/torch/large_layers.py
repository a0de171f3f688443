"""Large dense layers on a CPU, which torch hands to the compiled matrix product.

That is several times quicker than torch's own, since it leaves out the inputs that are zero for
the whole batch, and writes the weights' gradient where the optimiser reads it.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlbench.core.jit import Array, kernel
from rlbench.q.mlp.matrix import NARROW, Matrix, Span, aligned_zeros, padded, product
from rlbench.q.mlp.simd import pointer

_LARGE = 2**16  # weights
_TERMS_AT_ONCE = 256  # rows of the weights that stay in the cache together


def is_large(weight: Tensor) -> bool:
    """Of weights indexed [trial, input, output]."""
    if weight.dim() != 3 or not weight.is_cpu:
        return False
    _, inputs, outputs = weight.shape
    return inputs * outputs > _LARGE and outputs > NARROW and outputs % NARROW == 0


class LargeLayer(torch.autograd.Function):
    """`baddbmm`, for an `x` that is data or comes from a ReLU. It fills in `weight.grad`."""

    @staticmethod
    def forward(context: Any, bias: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x := x.contiguous(), weight)
        out = bias.expand(-1, x.shape[1], -1).clone(memory_format=torch.contiguous_format)
        samples, part = np.arange(x.shape[1]), aligned_zeros(*out.shape[1:])
        for seen, matrix, sums in zip(*_arrays(x, weight, out), strict=True):
            live = np.flatnonzero(seen.any(axis=0))
            for first in range(0, len(live), _TERMS_AT_ONCE):
                _multiply(seen, matrix, part, samples, live[first : first + _TERMS_AT_ONCE])
                sums += part
        return out

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (x, weight), slope = context.saved_tensors, slopes[0].contiguous()
        trials, rows, inputs = x.shape
        turned = aligned_zeros(weight.shape[2], padded(rows, on_gpu=False))
        earlier = torch.zeros(trials, inputs * context.needs_input_grad[1], turned.shape[1])
        for seen, matrix, deltas, gradient, out in zip(
            *_arrays(x, weight, slope, weight.grad, earlier), strict=True
        ):
            is_live = seen.any(axis=0)
            live, gradient[~is_live] = np.flatnonzero(is_live), 0
            _multiply(seen.T, deltas, gradient, live, np.arange(rows))
            if len(out):
                turned[:, :rows] = deltas.T
                _multiply(matrix, turned, out, live, np.flatnonzero(deltas.any(axis=0)))
        return slope.sum(1, True), earlier.mT[:, :rows] if earlier.numel() else None, None


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().numpy() for tensor in tensors]


def _multiply(a: Array, b: Array, out: Array, rows: Array, terms: Array) -> None:
    """out[rows] = a[rows][:, terms] @ b[terms]."""
    down, across = (stride // a.itemsize for stride in a.strides)
    _product(a.ravel("K"), down, across, b, out, rows, terms, np.zeros((2, b.shape[1]), b.dtype))


@kernel
def _product(
    a: Array, down: int, across: int, b: Array, out: Array, rows: Array, terms: Array, spare: Array
) -> None:
    product(
        None,
        Matrix(pointer(a, 0), down, across),
        pointer(b, 0),
        pointer(spare[0], 0),
        -np.inf,
        pointer(out, 0),
        Span(pointer(rows, 0), len(rows)),
        Span(pointer(terms, 0), len(terms)),
        Span(pointer(spare[1], 0), b.shape[1]),
        b.shape[1],
    )
