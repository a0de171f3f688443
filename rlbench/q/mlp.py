"""The compiled multilayer perceptron: dense ReLU layers, squared or Huber loss, and Adam.

A unit that is zero for a whole batch, as many are after ReLU, is left out of every product.
"""

from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Extent, Record, compiled, kernel, part, size
from rlbench.core.state import TARGET, Batch, Block, Shape, record
from rlbench.q.adam import adam_step
from rlbench.q.architecture import Architecture, Weights, by_role
from rlbench.q.matrix import Matrix, aligned_zeros, padded, product, transpose
from rlbench.q.memo import Memo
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
    live="i8",  # how many inputs the latest batch made other than zero
)


class Workspace(NamedTuple):
    """Scratch memory for one batch. Each matrix has a row for each sample."""

    activations: Array
    deltas: Array
    gradient: Array
    transposed: Array
    constants: Array  # a 1, then zeros
    totals: Array  # [unit]
    live: Array  # [layer, input]: a list of the inputs that were other than zero
    counting: Array  # 0, 1, 2, ...
    picks: Array  # a list of samples


@part
class Mlp(NamedTuple):
    layers: Array
    online: Array  # [trial, weight]
    target: Array
    moments: Array  # [trial, 2, weight]
    work: Workspace
    one_hot: bool
    input_scale: float
    memo: Memo

    @classmethod
    def of(cls, net: Architecture, weights: list[Weights], rows: int, has_target: bool) -> "Mlp":
        layers, count, cells = np.zeros(len(net.widths) - 1, LAYER), 0, 0
        for i, (inputs, outputs) in enumerate(zip(net.widths, net.widths[1:], strict=False)):
            wide_in, wide_out = padded(inputs), padded(outputs)
            bias, output = count + inputs * wide_out, cells + rows * wide_in
            layers[i] = inputs, outputs, wide_in, wide_out, count, bias, cells, output, 0
            count, cells = bias + wide_out, output
        cells += rows * wide_out
        # Transposing reads whole squares, which may reach past a trial's weights.
        spare = 16 * padded(max(net.widths))
        online, target = (aligned_zeros(len(weights), count, spare) for _ in range(2))
        square = max((layers["padded_inputs"] * layers["padded_outputs"])[1:], default=0)
        widest = padded(max(net.widths))
        sizes = cells, cells, count, int(square), 16 + spare, widest
        lists = np.zeros((len(layers), widest), int), np.arange(max(rows, widest)), np.arange(rows)
        work = Workspace(*(aligned_zeros(1, n)[0] for n in sizes), *lists)
        work.constants[0] = 1
        moments = aligned_zeros(2 * len(weights), count).reshape(-1, 2, count)
        target = target if has_target else online
        mlp = cls(
            layers, online, target, moments, work, net.one_hot, net.input_scale, Memo.unused()
        )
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
        return by_role(self.unflatten, self.online[t], self.target[t], *self.moments[t])

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, weights: int, out: Array
    ) -> None:
        work, last = self.work, self.layers[len(self.layers) - 1]
        remembers = weights == TARGET and len(self.memo.stamps) > 0
        for t in range(size(shape.trials)):
            flat = self.target[t] if weights == TARGET else self.online[t]
            for first in range(0, size(count), len(work.picks)):
                picks = work.counting[: min(len(work.picks), size(count) - first)]
                if remembers:
                    picks = work.picks[: self.memo.list_unknown(work.picks)]
                outputs = self.forward(flat, observations[t, first:], picks)
                for row in range(len(picks)):
                    for action in range(size(shape.actions)):
                        value = outputs[row * last.padded_outputs + action]
                        out[t, np.uint64(first + picks[row]), action, 0] = value
                if remembers:
                    self.memo.complete(picks, out[t])

    @compiled
    def forward(self, flat: Array, observations: Array, picks: Array) -> Any:
        scale = np.float32(self.input_scale)
        _load(observations, picks, self.layers[0], self.one_hot, scale, self.work)
        return _forward(self.layers, pointer(flat, 0), self.work, len(picks))

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        work = self.work
        rows = size(batch.size)
        last = self.layers[len(self.layers) - 1]
        for t in range(size(block.world.shape.trials)):
            trial = block.trials[t]
            if trial.learning:
                outputs = self.forward(self.online[t], observations[t], work.counting[:rows])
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
                self.memo.era[0] += 1


@kernel
def _load(
    observations: Array,
    picks: Array,
    layer: Record,
    one_hot: bool,
    scale: np.float32,
    work: Workspace,
) -> None:
    stride, out, totals = layer.padded_inputs, pointer(work.activations, 0), pointer(work.totals, 0)
    for j in range(stride):
        totals[j] = stride == 16 and not one_hot  # so few aren't worth looking through
    if one_hot:
        for i in range(len(picks) * stride):
            out[i] = 0
        for i in range(len(picks)):
            unit = int(observations[np.uint64(picks[i]), 0])
            out[i * stride + unit] = totals[unit] = 1
        return
    for i in range(len(picks)):
        for j in range(observations.shape[1]):
            out[i * stride + j] = observations[np.uint64(picks[i]), j] * scale
    for i in range(len(picks) if stride > 16 else 0):
        for j in range(stride):
            totals[j] += abs(out[i * stride + j])


@kernel
def _forward(layers: Array, weights: Any, work: Workspace, rows: int) -> Any:
    for number in range(len(layers)):
        layer, live, count = layers[number], work.live[number], 0
        for unit in range(layer.inputs):
            live[np.uint64(count)] = unit
            count += work.totals[unit] != 0
        layer.live = count
        product(
            Matrix(pointer(work.activations, layer.input), layer.padded_inputs, 1),
            pointer(weights, layer.weight),
            pointer(weights, layer.bias),
            0.0 if number < len(layers) - 1 else -np.inf,
            pointer(work.activations, layer.output),
            work.counting[:rows],
            live[:count],
            work.totals[: layer.padded_outputs],
        )
    return pointer(work.activations, layers[len(layers) - 1].output)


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
    samples, one_row = work.counting[:rows], work.counting[:1]
    live_outputs = work.counting[: layers[len(layers) - 1].outputs]
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        wide_in, wide_out = layer.padded_inputs, layer.padded_outputs
        inputs, live = pointer(work.activations, layer.input), work.live[number, : layer.live]
        deltas, totals = pointer(work.deltas, layer.output), work.totals[:wide_out]
        gradient, bias = pointer(work.gradient, layer.weight), pointer(work.gradient, layer.bias)
        for i in range(layer.inputs * wide_out if layer.live < layer.inputs else 0):
            gradient[i] = 0
        product(Matrix(inputs, 1, wide_in), deltas, zeros, -np.inf, gradient, live, samples, totals)
        product(ones, deltas, zeros, -np.inf, bias, one_row, samples, totals)
        if number > 0:
            earlier, totals = pointer(work.deltas, layer.input), work.totals[:wide_in]
            by_sample = Matrix(deltas, wide_out, 1)
            transpose(pointer(weights, layer.weight), transposed, wide_in, wide_out)
            product(by_sample, transposed, zeros, -np.inf, earlier, samples, live_outputs, totals)
            live_outputs = live
            for i in range(rows * wide_in):
                earlier[i] = earlier[i] if inputs[i] > 0 else np.float32(0)


@kernel
def _blend(online: Array, target: Array, tau: np.float32) -> None:
    for i in range(len(online)):
        target[i] = (np.float32(1) - tau) * target[i] + tau * online[i]
