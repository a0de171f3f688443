"""A network's description and first weights, which the compiled MLP and torch share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlbench.core.jit import Array

Weights = dict[str, Array]


def by_role(unflatten: Callable[[Any], dict[str, Any]], *flats: Any) -> dict[str, Any]:
    """Names the online and target weights and the optimiser's moments, as checkpoints hold them."""
    roles = zip(("online", "target", "mean", "square"), flats, strict=True)
    return {
        f"{role}.{name}": view for role, flat in roles for name, view in unflatten(flat).items()
    }


@dataclass(frozen=True)
class Architecture:
    inputs: tuple[int, ...]  # (features,), (states,) if one_hot, or (channels, height, width)
    one_hot: bool
    actions: int
    hidden: tuple[int, ...]
    conv: tuple[tuple[int, int, int, int], ...] = ()  # filters, size, stride, padding
    input_scale: float = 1.0
    quantiles: int = 1
    dueling: bool = False
    layer_norm: bool = False
    # Each input, or channel of an image, is first centred on the one and divided by the other.
    middles: tuple[float, ...] = ()
    half_widths: tuple[float, ...] = ()

    @property
    def features(self) -> int:
        """The numbers in one observation."""
        return 1 if self.one_hot else math.prod(self.inputs)

    def scaling(self) -> Array:
        """For each feature, what to subtract and then what to multiply by."""
        pairs = [self.middles or [0], 1 / np.array(self.half_widths or [1])]
        return np.repeat(np.array(pairs, np.float32), self.features // len(pairs[0]), axis=1)

    @property
    def can_be_compiled(self) -> bool:
        return not self.conv

    def feature_maps(self) -> list[tuple[int, ...]]:
        """The input's shape, and the shape after each convolution."""
        maps = [self.inputs]
        for filters, side, stride, padding in self.conv:
            sides = ((length + 2 * padding - side) // stride + 1 for length in maps[-1][1:])
            maps.append((filters, *sides))
        return maps

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the dense layers, from their input to the output."""
        outputs = (self.actions + self.dueling) * self.quantiles
        return (math.prod(self.feature_maps()[-1]), *self.hidden, outputs)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Dense weights are [in, out]; filters are [out, height, width, in]."""
        layers: dict[str, tuple[tuple[int, ...], int]] = {}
        for i, (filters, side, _, _) in enumerate(self.conv):
            layers[f"conv{i}"] = (filters, side, side, self.feature_maps()[i][0]), filters
        for i, pair in enumerate(zip(self.widths, self.widths[1:], strict=False)):
            layers[f"dense{i}"] = pair, pair[1]
        shapes: dict[str, tuple[int, ...]] = {}
        for number, (name, (weight, outputs)) in enumerate(layers.items(), 1):
            shapes |= {f"{name}.weight": weight, f"{name}.bias": (outputs,)}
            if self.layer_norm and number < len(layers):
                shapes |= {f"{name}.gain": (outputs,), f"{name}.shift": (outputs,)}
        return shapes

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.shapes().values()))

    def initial_weights(self, seed: Array) -> Weights:
        """Uniform within ±1/√fan-in, as in torch's layers."""
        rng, shapes, weights = np.random.default_rng(seed), self.shapes(), {}
        for name, shape in shapes.items():
            layer, kind = name.split(".")
            if kind in ("gain", "shift"):
                weights[name] = np.full(shape, kind == "gain", np.float32)
            else:
                fan_in = math.prod(shapes[f"{layer}.weight"]) // shapes[f"{layer}.bias"][0]
                weights[name] = (rng.uniform(-1, 1, shape) / math.sqrt(fan_in)).astype(np.float32)
        return weights
