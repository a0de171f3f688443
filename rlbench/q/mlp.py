"""The compiled multilayer perceptron: dense ReLU layers, squared or Huber loss, and Adam."""

from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Extent, Record, compiled, kernel, part, size
from rlbench.core.state import TARGET, Batch, Block, Shape, record
from rlbench.q.adam import adam_step
from rlbench.q.architecture import Architecture, Weights
from rlbench.q.matrix import Matrix, aligned_zeros, padded, product, transpose
from rlbench.q.simd import pointer

LAYER = record(
    inputs="i8",
    outputs="i8",
    padded_inputs="i8",
    padded_outputs="i8",
    weight="i8",  # these two are offsets into a trial's flat weights
    bias="i8",
    input="i8",  # these two into the activations, and into their gradients
    output="i8",
)


class Workspace(NamedTuple):
    """Scratch memory for one batch. Each matrix has a row for each sample."""

    activations: Array
    deltas: Array
    gradient: Array
    transposed: Array
    constants: Array  # a 1, then zeros
    rows: int


@part
class Mlp(NamedTuple):
    layers: Array
    online: Array  # [trial, weight]
    target: Array
    moments: Array  # [trial, 2, weight]
    work: Workspace
    one_hot: bool
    input_scale: float

    @classmethod
    def of(cls, net: Architecture, weights: list[Weights], rows: int, has_target: bool) -> "Mlp":
        layers, count, cells = np.zeros(len(net.widths) - 1, LAYER), 0, 0
        for i, (inputs, outputs) in enumerate(zip(net.widths, net.widths[1:], strict=False)):
            wide_in, wide_out = padded(inputs), padded(outputs)
            bias, output = count + inputs * wide_out, cells + rows * wide_in
            layers[i] = inputs, outputs, wide_in, wide_out, count, bias, cells, output
            count, cells = bias + wide_out, output
        cells += rows * wide_out
        # Transposing reads whole squares, which may reach past a trial's weights.
        spare = 16 * padded(max(net.widths))
        online, target = (aligned_zeros(len(weights), count, spare) for _ in range(2))
        square = max((layers["padded_inputs"] * layers["padded_outputs"])[1:], default=0)
        sizes = cells, cells, count, int(square), 16 + spare
        work = Workspace(*(aligned_zeros(1, n)[0] for n in sizes), rows=rows)  # type: ignore[misc]
        work.constants[0] = 1
        moments = aligned_zeros(2 * len(weights), count).reshape(-1, 2, count)
        target = target if has_target else online
        mlp = cls(layers, online, target, moments, work, net.one_hot, net.input_scale)
        for t, first in enumerate(weights):
            for name, view in mlp.unflatten(online[t]).items():
                view[...] = first[name]
        target[:] = online
        return mlp

    def unflatten(self, flat: Array) -> Weights:
        views = {}
        for i, layer in enumerate(self.layers):
            end = layer["bias"] + layer["padded_outputs"]
            rows = flat[layer["weight"] : end].reshape(-1, layer["padded_outputs"])
            views[f"dense{i}.weight"] = rows[:-1, : layer["outputs"]]
            views[f"dense{i}.bias"] = rows[-1, : layer["outputs"]]
        return views

    def export(self, t: int) -> Weights:
        return {name: view.copy() for name, view in self.unflatten(self.online[t]).items()}

    def state(self, t: int) -> Weights:
        mean, square = self.moments[t]
        flats = {"online": self.online[t], "target": self.target[t], "mean": mean, "square": square}
        return {
            f"{role}.{name}": view
            for role, flat in flats.items()
            for name, view in self.unflatten(flat).items()
        }

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, weights: int, out: Array
    ) -> None:
        last = self.layers[len(self.layers) - 1]
        for t in range(size(shape.trials)):
            flat = self.target[t] if weights == TARGET else self.online[t]
            for first in range(0, size(count), self.work.rows):
                rows = min(self.work.rows, size(count) - first)
                outputs = self.forward(flat, observations[t], first, rows)
                for i in range(rows):
                    for action in range(size(shape.actions)):
                        out[t, first + i, action, 0] = outputs[i * last.padded_outputs + action]

    @compiled
    def forward(self, flat: Array, observations: Array, first: int, rows: int) -> Any:
        inputs = pointer(self.work.activations, 0)
        scale = np.float32(self.input_scale)
        _load(observations, first, rows, self.layers[0], self.one_hot, scale, inputs)
        return _forward(self.layers, pointer(flat, 0), inputs, rows)

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        work = self.work
        rows = size(batch.size)
        last = self.layers[len(self.layers) - 1]
        for t in range(size(block.world.shape.trials)):
            trial = block.trials[t]
            if trial.learning:
                outputs = self.forward(self.online[t], observations[t], 0, rows)
                deltas = pointer(work.deltas, last.output)
                _differentiate_loss(
                    trial, batch.samples[t], batch.targets[t], outputs, deltas, last.padded_outputs
                )
                _backward(self.layers, pointer(self.online[t], 0), work, rows)
                moments = self.moments[t]
                adam_step(trial, self.online[t], work.gradient, moments[0], moments[1])

    @compiled
    def sync(self, block: Block) -> None:
        for t in range(size(block.world.shape.trials)):
            if block.trials[t].syncing:
                _blend(self.online[t], self.target[t], np.float32(block.trials[t].tau))


@kernel
def _load(
    observations: Array,
    first: int,
    rows: int,
    layer: Record,
    one_hot: bool,
    scale: np.float32,
    out: Any,
) -> None:
    stride = layer.padded_inputs
    if one_hot:
        for i in range(rows * stride):
            out[i] = 0
        for i in range(rows):
            out[i * stride + int(observations[first + i, 0])] = 1
    else:
        for i in range(rows):
            for j in range(observations.shape[1]):
                out[i * stride + j] = observations[first + i, j] * scale


@kernel
def _forward(layers: Array, weights: Any, activations: Any, rows: int) -> Any:
    for number in range(len(layers)):
        layer = layers[number]
        product(
            Matrix(pointer(activations, layer.input), layer.padded_inputs, 1),
            pointer(weights, layer.weight),
            pointer(weights, layer.bias),
            0.0 if number < len(layers) - 1 else -np.inf,
            pointer(activations, layer.output),
            rows,
            layer.inputs,
            layer.padded_outputs,
        )
    return pointer(activations, layers[len(layers) - 1].output)


@kernel
def _differentiate_loss(
    trial: Record, samples: Array, targets: Array, outputs: Any, deltas: Any, stride: int
) -> None:
    """Squared loss is e². Huber's is e²/2 within ±δ and linear beyond, as in torch."""
    rows, total = len(samples), 0.0
    factor = 2.0 if trial.huber_delta == np.inf else 1.0
    for i in range(rows * stride):
        deltas[i] = 0
    for i in range(rows):
        sample = samples[i]
        error = outputs[i * stride + sample.action] - targets[i, 0]
        slope = min(max(error, -trial.huber_delta), trial.huber_delta)
        total += sample.weight * slope * (error - slope / 2)
        deltas[i * stride + sample.action] = sample.weight * slope * (factor / rows)
        sample.error = error
    trial.loss = np.float32(total * factor / rows)


@kernel
def _backward(layers: Array, weights: Any, work: Workspace, rows: int) -> None:
    ones = Matrix(pointer(work.constants, 0), 0, 0)
    zeros = pointer(work.constants, 16)
    transposed = pointer(work.transposed, 0)
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        wide_in, wide_out = layer.padded_inputs, layer.padded_outputs
        inputs = pointer(work.activations, layer.input)
        deltas = pointer(work.deltas, layer.output)
        gradient = pointer(work.gradient, layer.weight)
        by_feature = Matrix(inputs, 1, wide_in)
        product(by_feature, deltas, zeros, -np.inf, gradient, layer.inputs, rows, wide_out)
        product(ones, deltas, zeros, -np.inf, pointer(work.gradient, layer.bias), 1, rows, wide_out)
        if number > 0:
            earlier = pointer(work.deltas, layer.input)
            by_sample = Matrix(deltas, wide_out, 1)
            transpose(pointer(weights, layer.weight), transposed, wide_in, wide_out)
            product(by_sample, transposed, zeros, -np.inf, earlier, rows, layer.outputs, wide_in)
            for i in range(rows * wide_in):
                earlier[i] = earlier[i] if inputs[i] > 0 else np.float32(0)


@kernel
def _blend(online: Array, target: Array, tau: np.float32) -> None:
    for i in range(len(online)):
        target[i] = (np.float32(1) - tau) * target[i] + tau * online[i]
