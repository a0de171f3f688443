"""The forward and backward passes through dense ReLU layers.

On a CPU, a unit that is zero for a whole batch, as many are after ReLU, is left out of products.
Where it pays, so is each sample's zero.
"""

from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Record, compiled, kernel
from rlbench.core.state import record
from rlbench.core.team import Team, meet, share
from rlbench.q.mlp import simd, sparse
from rlbench.q.mlp.layer_norm import Norms, differentiate_norm, normalise
from rlbench.q.mlp.matrix import NARROW, Matrix, Span, clear, product, transpose
from rlbench.q.mlp.simd import pointer

_TRANSPOSING = 12  # costs as much for each element as this many products

LAYER = record(
    inputs="i8",
    outputs="i8",
    rows="i8",  # the same two, rounded up to whole vectors
    columns="i8",
    padded_inputs="i8",  # these two are strides
    padded_outputs="i8",
    weight="i8",  # these two are offsets into a trial's flat weights
    bias="i8",
    input="i8",  # these two into the activations, and into their gradients
    output="i8",
    live="i8",  # this one into the lists of live inputs
    live_count="i8",
)


class Workspace(NamedTuple):
    """Scratch memory for one batch: arrays, or for a kernel their addresses, which pass faster.

    Each matrix has a row for each sample.
    """

    activations: Any
    deltas: Any
    gradient: Any
    transposed: Any
    zeros: Any
    totals: Any  # one for each unit of a layer
    live: Any  # for each layer, a list of the inputs that were other than zero
    counting: Any  # 0, 1, 2, ...


@compiled
def addresses(work: Workspace) -> Workspace:
    return Workspace(
        pointer(work.activations, 0),
        pointer(work.deltas, 0),
        pointer(work.gradient, 0),
        pointer(work.transposed, 0),
        pointer(work.zeros, 0),
        pointer(work.totals, 0),
        pointer(work.live, 0),
        pointer(work.counting, 0),
    )


@kernel
def load(
    team: Team | None,
    seen: Matrix,
    picks: Span,
    layer: Record,
    one_hot: bool,
    scaling: Matrix,
    work: Workspace,
) -> None:
    stride, out, totals = layer.padded_inputs, work.activations, work.totals
    if one_hot:
        for j in range(stride if team is None else 0):
            totals[j] = 0
        for i in share(team, picks.length * stride):
            out[i] = 0
        meet(team)
        for i in share(team, picks.length):
            unit = int(seen.origin[picks.items[i] * seen.down])
            out[i * stride + unit] = totals[unit] = 1
    else:
        like, inputs = simd.lanes(team, stride), layer.inputs
        for j in range(0, inputs, simd.width(like)):
            sizes, middles = like, simd.load(like, scaling.origin, j)
            factors = simd.load(like, scaling.origin, scaling.down + j)
            for i in share(team, picks.length):
                row = pointer(seen.origin, picks.items[i] * seen.down)
                x = simd.subtract(simd.load_some(like, row, j, inputs - j), middles)
                x = simd.multiply(x, factors)
                simd.store(x, out, i * stride + j)
                sizes = simd.add(sizes, simd.where_positive(x, x, simd.subtract(like, x)))
            if team is None:
                simd.store(sizes, totals, j)
    meet(team)


@kernel
def forward(
    team: Team | None, norms: Norms | None, layers: Array, weights: Any, work: Workspace, rows: int
) -> Any:
    samples = Span(work.counting, rows)
    for number in range(len(layers)):
        layer = layers[number]
        out, is_hidden = pointer(work.activations, layer.output), number < len(layers) - 1
        seen = Matrix(pointer(work.activations, layer.input), layer.padded_inputs, 1)
        floor = 0.0 if is_hidden and norms is None else -np.inf
        job = seen, pointer(weights, layer.weight), pointer(weights, layer.bias), floor, out
        totals, wide = Span(work.totals, layer.outputs), layer.padded_outputs
        if team is None and _finds_sparse(layer, work, rows, norms is None or number == 0):
            sparse.product(team, *job, samples, Span(work.counting, layer.inputs), totals, wide)
        else:
            product(team, *job, samples, _live(layer, work), totals, wide)
        meet(team)
        if norms is not None:
            if is_hidden:
                normalise(team, norms, number, layer, weights, out, rows)
    return pointer(work.activations, layers[len(layers) - 1].output)


@compiled
def _finds_sparse(layer: Record, work: Workspace, rows: int, has_totals: bool) -> bool:
    """Lists the layer's live inputs, and says whether the sparse product suits it."""
    if layer.inputs <= NARROW:
        return False
    layer.live_count = layer.inputs
    if rows == 1 and sparse.IS_USED:
        return True
    if has_totals:
        live, count = pointer(work.live, layer.live), 0
        for unit in range(layer.inputs):
            live[count] = unit
            count += work.totals[unit] != 0
        layer.live_count = count
    return sparse.suits(layer.live_count, layer.inputs, layer.outputs)


@compiled
def _live(layer: Record, work: Workspace) -> Span:
    is_whole = layer.live_count == layer.inputs
    return Span(work.counting if is_whole else pointer(work.live, layer.live), layer.live_count)


@kernel
def backward(
    team: Team | None, norms: Norms | None, layers: Array, weights: Any, work: Workspace, rows: int
) -> None:
    live_outputs = Span(work.counting, layers[len(layers) - 1].outputs)
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        live_inputs, is_last = _live(layer, work), number == len(layers) - 1
        _weight_gradient(team, layer, work, live_inputs, live_outputs, rows)
        if norms is not None or is_last:
            _bias_gradient(team, layer, work, rows, False)
        if number > 0:
            before = layers[number - 1]
            _pass_back(team, layer, weights, work, live_outputs, rows, norms is None or is_last)
            _bias_gradient(team, before, work, rows, True)
            live_outputs = live_inputs
            if norms is not None:
                meet(team)
                deltas, whole = pointer(work.deltas, layer.input), work.gradient
                differentiate_norm(team, norms, number - 1, before, weights, whole, deltas, rows)
        meet(team)


@compiled
def _weight_gradient(
    team: Team | None, layer: Record, work: Workspace, inputs: Span, outputs: Span, rows: int
) -> None:
    """A product can leave out rows, but no columns. So with few live outputs, it is transposed."""
    wide_in, wide_out = layer.padded_inputs, layer.padded_outputs
    seen, deltas = pointer(work.activations, layer.input), pointer(work.deltas, layer.output)
    gradient, samples = pointer(work.gradient, layer.weight), Span(work.counting, rows)
    turned = layer.rows * (max(4, outputs.length) * rows + _TRANSPOSING * layer.columns)
    plain = layer.columns * inputs.length * rows
    may_be_sparse = min(layer.inputs, rows) > NARROW and plain < 2 * turned
    if team is None and may_be_sparse and sparse.suits(inputs.length, layer.inputs, layer.outputs):
        units = Matrix(work.transposed, -(-rows // NARROW) * NARROW, 1)
        transpose(team, Matrix(seen, wide_in, 1), rows, layer.inputs, units.origin, units.down)
        job = units, deltas, work.zeros, -np.inf, gradient, Span(work.counting, layer.inputs)
        sparse.product(team, *job, samples, Span(work.totals, layer.outputs), wide_out)
        return
    is_turned = team is None and turned < plain
    if is_turned:
        a, b, out, live = Matrix(deltas, 1, wide_out), seen, work.transposed, outputs
        height, width, stride = layer.outputs, layer.inputs, wide_in
    else:
        a, b, out, live = Matrix(seen, 1, wide_in), deltas, gradient, inputs
        height, width, stride = layer.inputs, layer.outputs, wide_out
    if live.length != height:
        clear(out, height * stride)
    totals = Span(work.totals, width)
    product(team, a, b, work.zeros, -np.inf, out, live, samples, totals, stride)
    if is_turned:
        like = simd.lanes(team, rows)
        for i in range(layer.inputs):  # a trial that diverged may have left NaN in the padding
            simd.store(like, gradient, i * wide_out + layer.columns - simd.width(like))
        transpose(team, Matrix(out, wide_in, 1), layer.outputs, layer.inputs, gradient, wide_out)


@compiled
def _bias_gradient(
    team: Team | None, layer: Record, work: Workspace, rows: int, through_relu: bool
) -> None:
    """Adds up the deltas. On the way, it can take them back through the layer's ReLU."""
    like, wide = simd.lanes(team, rows), layer.padded_outputs
    made, deltas = pointer(work.activations, layer.output), pointer(work.deltas, layer.output)
    for strip in share(team, layer.columns // simd.width(like)):
        sums, first = like, strip * simd.width(like)
        for row in range(rows):
            delta = simd.load_afresh(like, deltas, row * wide + first)
            if through_relu:
                delta = simd.where_positive(simd.load(like, made, row * wide + first), delta, like)
                simd.store(delta, deltas, row * wide + first)
            sums = simd.add(sums, delta)
        simd.store(sums, work.gradient, layer.bias + first)


@compiled
def _pass_back(
    team: Team | None,
    layer: Record,
    weights: Any,
    work: Workspace,
    outputs: Span,
    rows: int,
    has_zeros: bool,
) -> None:
    """Finds the deltas of the layer's inputs."""
    wide_in, wide_out = layer.padded_inputs, layer.padded_outputs
    earlier = pointer(work.deltas, layer.input)
    matrix = Matrix(pointer(weights, layer.weight), wide_out, 1)
    transpose(team, matrix, layer.inputs, layer.outputs, work.transposed, wide_in)
    meet(team)
    deltas = Matrix(pointer(work.deltas, layer.output), wide_out, 1)
    job = deltas, work.transposed, work.zeros, -np.inf, earlier, Span(work.counting, rows)
    totals = Span(work.totals, layer.inputs)
    if team is None and has_zeros and sparse.suits(outputs.length, layer.outputs, layer.inputs):
        sparse.product(team, *job, Span(work.counting, layer.outputs), totals, wide_in)
    else:
        product(team, *job, outputs, totals, wide_in)
    meet(team)
