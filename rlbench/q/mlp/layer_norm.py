"""Layer normalisation (Ba, Kiros and Hinton, 2016), followed by ReLU.

A layer's gains and shifts lie after its biases, in the weights and in the gradient alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Record, kernel
from rlbench.core.team import Team, meet, share
from rlbench.q.mlp import simd
from rlbench.q.mlp.simd import add, load, multiply, multiply_add, pointer, store, subtract

_EPSILON = np.float32(1e-5)  # as in torch


class Norms(NamedTuple):
    """What the forward pass leaves for the backward one."""

    normalised: Array  # laid out like the activations
    scales: Array  # [layer, sample]: 1 / deviation


@kernel
def normalise(
    team: Team | None, norms: Norms, number: int, layer: Record, weights: Any, out: Any, rows: int
) -> None:
    like, units, wide = simd.lanes(team, rows), layer.outputs, layer.padded_outputs
    gain, shift = pointer(weights, layer.bias + wide), pointer(weights, layer.bias + 2 * wide)
    step, each = simd.width(like), np.float32(1 / units)
    # Three short loops, so that the CPU can overlap one row's waiting with the next row's work.
    for row in share(team, rows):
        sums = like
        for j in range(0, units, step):
            sums = add(sums, load(like, out, row * wide + j))
        norms.scales[number, row] = simd.total(sums) * each
    for row in share(team, rows):
        z, mean, squares = pointer(out, row * wide), norms.scales[number, row], like
        kept = pointer(norms.normalised, layer.output + row * wide)
        for j in range(0, units, step):
            centred = simd.first(subtract(load(like, z, j), mean), units - j)
            squares = multiply_add(centred, centred, squares)
            store(centred, kept, j)
        norms.scales[number, row] = np.float32(1) / math.sqrt(simd.total(squares) * each + _EPSILON)
    for row in share(team, rows):
        kept = pointer(norms.normalised, layer.output + row * wide)
        for j in range(0, units, step):
            x = multiply(load(like, kept, j), norms.scales[number, row])
            store(x, kept, j)
            x = multiply_add(x, load(like, gain, j), load(like, shift, j))
            store(simd.at_least(x, 0), out, row * wide + j)
    meet(team)


@kernel
def differentiate_norm(
    team: Team | None,
    norms: Norms,
    number: int,
    layer: Record,
    weights: Any,
    gradient: Any,
    deltas: Any,
    rows: int,
) -> None:
    """Turns the deltas after the normalising into those before it."""
    like, units, wide = simd.lanes(team, rows), layer.outputs, layer.padded_outputs
    gain, kept = pointer(weights, layer.bias + wide), pointer(norms.normalised, layer.output)
    step, each = simd.width(like), np.float32(1 / units)
    for strip in share(team, (units + step - 1) // step):
        gains = shifts = like
        for i in range(strip * step, rows * wide, wide):
            delta = load(like, deltas, i)
            gains, shifts = multiply_add(delta, load(like, kept, i), gains), add(shifts, delta)
        store(gains, gradient, layer.bias + wide + strip * step)
        store(shifts, gradient, layer.bias + 2 * wide + strip * step)
    meet(team)
    for row in share(team, rows):
        here, x, sums, products = pointer(deltas, row * wide), pointer(kept, row * wide), like, like
        for j in range(0, units, step):
            delta = multiply(load(like, here, j), load(like, gain, j))
            sums, products = add(sums, delta), multiply_add(delta, load(like, x, j), products)
        mean, along = simd.total(sums) * each, simd.total(products) * each
        for j in range(0, units, step):
            delta = subtract(multiply(load(like, here, j), load(like, gain, j)), mean)
            delta = multiply(
                multiply_add(-along, load(like, x, j), delta), norms.scales[number, row]
            )
            store(simd.first(delta, units - j), here, j)
