"""The compiled Q-function of dense layers, with or without dueling, quantiles and layer norm.

What a network lacks is None, which leaves it out of the machine code.
"""

from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Common, Extent, Scratch, compiled, kernel, part, size
from rlbench.core.state import TARGET, Batch, Block, Shape, State, our_trials
from rlbench.core.team import Team, leads, meet, share
from rlbench.q.architecture import Architecture, Weights, by_role
from rlbench.q.mlp import simd
from rlbench.q.mlp.layer_norm import Norms
from rlbench.q.mlp.layers import LAYER, Workspace, addresses, backward, forward, load
from rlbench.q.mlp.matrix import Matrix, Span, aligned_zeros, padded, stride_for
from rlbench.q.mlp.optimiser import descend
from rlbench.q.mlp.outputs import Outputs, differentiate_duel, differentiate_loss, duel
from rlbench.q.mlp.simd import pointer
from rlbench.q.mlp.target_cache import TargetCache
from rlbench.q.mlp.tiles import PARTIAL_SUMS

_VECTORS = "bias", "gain", "shift"


@part
class Mlp(NamedTuple):
    layers: Scratch[Array]
    online: Array  # [trial, weight]
    target: Array
    moments: Array  # [trial, 2, weight]
    work: Scratch[Workspace]
    picks: Scratch[Array]  # room to list a batch's samples
    one_hot: bool
    scaling: Common[Array]  # as the architecture gives it, in rows of whole vectors
    cache: TargetCache
    outputs: Outputs
    norms: Scratch[Norms | None]
    quantiles: int | None
    dueling: bool | None

    @classmethod
    def of(
        cls,
        net: Architecture,
        weights: list[Weights],
        rows: int,
        has_target: bool,
        on_gpu: bool = False,
    ) -> "Mlp":
        layers, count, cells = _lay_out(net, rows, on_gpu)
        widest = max(stride_for(width, on_gpu) for width in net.widths)
        online, target = (aligned_zeros(len(weights), count) for _ in range(2))
        square = max((layers["padded_inputs"] * layers["padded_outputs"])[on_gpu:], default=0)
        turned = 0 if on_gpu else widest * padded(rows, on_gpu)
        sizes = cells, cells, count, max(int(square), turned), widest, max(widest, PARTIAL_SUMS)
        lists = np.tile(np.arange(widest), len(layers)), np.arange(max(rows, widest))
        work = Workspace._make([*(aligned_zeros(1, n)[0] for n in sizes), *lists])
        moments = aligned_zeros(2 * len(weights), count).reshape(-1, 2, count)
        target = target if has_target else online
        scaling = aligned_zeros(2, padded(net.features, on_gpu=False))
        scaling[:, : net.features] = net.scaling() * [[1], [net.input_scale]]
        stride, heads = int(layers[-1]["padded_outputs"]), net.quantiles
        norms = Norms(aligned_zeros(1, cells)[0], np.zeros((len(layers), rows), np.float32))
        mlp = cls(
            layers,
            online,
            target,
            moments,
            work,
            np.arange(rows),
            net.one_hot,
            scaling,
            TargetCache.unused(len(weights)),
            Outputs(stride, heads * net.dueling, net.actions, heads),
            norms if net.layer_norm else None,
            heads if heads > 1 else None,
            net.dueling or None,
        )
        for name, view in mlp.unflatten(online).items():
            view[...] = [each[name] for each in weights]
        target[:] = online
        return mlp

    def unflatten(self, flat: Array) -> Weights:
        views = {}
        ends = [*self.layers["weight"][1:].tolist(), flat.shape[-1]]
        for i, (inputs, outputs, wide, start) in enumerate(
            self.layers[["inputs", "outputs", "padded_outputs", "weight"]].tolist()
        ):
            rows = flat[..., start : ends[i]].reshape(*flat.shape[:-1], -1, wide)[..., :outputs]
            views[f"dense{i}.weight"] = rows[..., :inputs, :]
            for row, name in zip(range(inputs, rows.shape[-2]), _VECTORS, strict=False):
                views[f"dense{i}.{name}"] = rows[..., row, :]
        return views

    def export(self, places: Array) -> Weights:
        return {name: view[places] for name, view in self.unflatten(self.online).items()}

    def state(self) -> State:
        return by_role(self.unflatten, self.online, self.target, *self.moments.swapaxes(0, 1))

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        remembers, like = self.cache.serves(role), simd.lanes(shape.team, self.quantiles)
        length = size(shape.actions) * size(shape.heads)
        for t in our_trials(shape):
            flat = self.target[t] if role == TARGET else self.online[t]
            for first in range(0, size(count), len(self.picks)):
                rows = min(len(self.picks), size(count) - first)
                picks = Span(pointer(self.work.counting, 0), rows)
                if remembers:
                    picks = Span(pointer(self.picks, 0), self.cache.list_unknown(t, self.picks))
                outputs = self.forward(shape.team, flat, observations, t, first, picks)
                for row in share(shape.team, picks.length):
                    found = pointer(out[t], (first + picks.items[row]) * length)
                    made = pointer(outputs, row * self.outputs.stride + self.outputs.start)
                    for i in range(0, length, simd.width(like)):
                        some = simd.load_some(like, made, i, length - i)
                        simd.store_some(some, found, i, length - i)
                if remembers:
                    self.cache.complete(t, self.picks, picks.length, length, out[t])
                meet(shape.team)

    @compiled
    def forward(
        self, team: Team | None, flat: Array, observations: Array, t: int, first: int, picks: Span
    ) -> Any:
        work, features = addresses(self.work), observations.shape[2]
        seen = Matrix(pointer(observations[t], first * features), features, 1)
        scaling = Matrix(pointer(self.scaling, 0), self.scaling.shape[1], 1)
        load(team, seen, picks, self.layers[0], self.one_hot, scaling, work)
        values = forward(team, self.norms, self.layers, pointer(flat, 0), work, picks.length)
        like = simd.lanes(team, self.quantiles)
        _duel(team, self.dueling, like, self.outputs, values, picks.length)
        return values

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        team, work, rows = block.envs.shape.team, self.work, size(batch.size)
        last = self.layers[len(self.layers) - 1]
        for t in our_trials(block.envs.shape):
            trial = block.trials[t]
            if trial.learning:
                every = Span(pointer(work.counting, 0), rows)
                values = self.forward(team, self.online[t], observations, t, 0, every)
                deltas, shape = pointer(work.deltas, last.output), self.outputs
                samples, targets = batch.samples[t], batch.td_targets[t]
                differentiate_loss(
                    team, self.quantiles, shape, trial, samples, targets, values, deltas
                )
                like = simd.lanes(team, self.quantiles)
                _differentiate_duel(team, self.dueling, like, shape, samples, deltas)
                weights = pointer(self.online[t], 0)
                backward(team, self.norms, self.layers, weights, addresses(work), rows)
                moments = self.moments[t]
                descend(
                    team,
                    trial,
                    self.online[t],
                    work.gradient,
                    moments[0],
                    moments[1],
                    pointer(work.totals, 0),
                )
        meet(team)

    @compiled
    def sync(self, block: Block) -> None:
        team = block.envs.shape.team
        for t in our_trials(block.envs.shape):
            if block.trials[t].syncing:
                _approach(team, self.online[t], self.target[t], np.float32(block.trials[t].tau))
                if leads(team):
                    self.cache.eras[t] += 1
        meet(team)


def _lay_out(net: Architecture, rows: int, on_gpu: bool) -> tuple[Array, int, int]:
    """The layers, the length of a trial's flat weights, and that of the activations."""
    layers, count, cells = np.zeros(len(net.widths) - 1, LAYER), 0, 0
    widest = max(stride_for(width, on_gpu) for width in net.widths)
    for i, (inputs, outputs) in enumerate(zip(net.widths, net.widths[1:], strict=False)):
        wide_in, wide_out = stride_for(inputs, on_gpu), stride_for(outputs, on_gpu)
        bias, output = count + inputs * wide_out, cells + rows * wide_in
        sizes = inputs, outputs, padded(inputs, on_gpu), padded(outputs, on_gpu), wide_in, wide_out
        layers[i] = *sizes, count, bias, cells, output, i * widest, inputs
        vectors = 3 if net.layer_norm and i < len(net.hidden) else 1
        count, cells = bias + vectors * wide_out, output
    return layers, count, cells + rows * wide_out


@compiled
def _duel(
    team: Team | None, dueling: bool | None, like: Any, shape: Outputs, values: Any, rows: int
) -> None:
    if dueling is not None:
        duel(team, like, shape, values, rows)


@compiled
def _differentiate_duel(
    team: Team | None, dueling: bool | None, like: Any, shape: Outputs, samples: Array, deltas: Any
) -> None:
    if dueling is not None:
        differentiate_duel(team, like, shape, samples, deltas)


@kernel
def _approach(team: Team | None, online: Array, target: Array, tau: np.float32) -> None:
    for i in share(team, len(online)):
        target[i] = (np.float32(1) - tau) * target[i] + tau * online[i]
