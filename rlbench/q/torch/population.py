"""The torch Q-function: any number of trials, trained as one stacked model."""

import math
from functools import partial

import numpy as np
import torch
from numba import prange
from torch import Tensor

from rlbench.core.jit import Array, Extent, Foreign, compiled
from rlbench.core.state import TARGET, Batch, Block, Shape, State
from rlbench.core.threads import share_count, threaded
from rlbench.q.architecture import Architecture, Weights, by_role
from rlbench.q.mlp.matrix import padded
from rlbench.q.mlp.optimiser import Factors, clipping, factors, step
from rlbench.q.torch.device import Graphed
from rlbench.q.torch.large_layers import is_large
from rlbench.q.torch.network import Parameters, forward, losses
from rlbench.q.torch.own import OwnArchitecture

_FEATURES_AT_ONCE = 2**24
CONTROLS = 3 + len(Factors._fields)


class Population(Foreign):
    def __init__(
        self,
        net: Architecture,
        weights: list[Weights],
        has_target: bool,
        device: str = "cpu",
        mixed_precision: bool = False,
        graphs: bool = True,
    ) -> None:
        self.net, self.mixed, self.shapes = net, mixed_precision, net.shapes()
        flat = np.zeros((len(weights), padded(net.parameter_count, on_gpu=False)), np.float32)
        for row, first in zip(flat, weights, strict=True):
            row[: net.parameter_count] = np.concatenate([first[n].ravel() for n in self.shapes])
        self.online = torch.tensor(flat, device=device)
        self.own = net.stacked(self.online.device) if isinstance(net, OwnArchitecture) else None
        self.scaling = torch.tensor(net.scaling(), device=device) if net.middles else None
        self.target = self.online.clone() if has_target else self.online
        self.gradient, self.mean, self.square = (torch.zeros_like(self.online) for _ in range(3))
        self.leaves = {
            n: v.detach().requires_grad_() for n, v in self.unflatten(self.online).items()
        }
        self.gradients = self.unflatten(self.gradient)
        for name, leaf in self.leaves.items():
            if not self.own and is_large(leaf):
                leaf.grad = self.gradients.pop(name)
        # On a CPU, the compiled optimiser makes one pass over memory where torch's make eight.
        self.host_optimiser = device == "cpu"

        graphed = partial(Graphed, device=self.online.device, graphs=graphs)
        self._online_values = graphed(partial(self.predict, self.unflatten(self.online)))
        self._target_values = graphed(partial(self.predict, self.unflatten(self.target)))
        self._learn, self._sync = graphed(self.learn), graphed(self.approach)

    def unflatten(self, flat: Tensor) -> Parameters:
        sizes = [math.prod(shape) for shape in self.shapes.values()]
        pieces = flat[..., : sum(sizes)].split(sizes, dim=-1)
        return {
            n: p.view((*p.shape[:-1], *s))
            for (n, s), p in zip(self.shapes.items(), pieces, strict=True)
        }

    def export(self, places: Array) -> Weights:
        chosen = self.online[places.tolist()]
        return {name: view.cpu().numpy().copy() for name, view in self.unflatten(chosen).items()}

    def state(self) -> State:
        return by_role(self.unflatten, self.online, self.target, self.mean, self.square)

    def values(
        self, shape: Shape, observations: Array | Tensor, count: Extent, role: int, out: Array
    ) -> None:
        predict = self._target_values if role == TARGET else self._online_values
        rows = max(64, _FEATURES_AT_ONCE // (len(out) * math.prod(self.net.inputs)))
        for first in range(0, out.shape[1], rows):
            chunk = slice(first, first + rows)
            out[:, chunk] = predict(observations[:, chunk]).cpu().numpy()

    def fit(self, block: Block, observations: Array | Tensor, batch: Batch) -> None:
        controls = np.zeros((len(block.trials), CONTROLS), np.float32)
        lessons = np.zeros((*batch.samples.shape, 2), np.float32)
        _pack(block.trials, batch.samples, controls, lessons)
        results = self._learn(observations, lessons, batch.td_targets, controls).cpu().numpy()
        block.trials["loss"], batch.samples["error"] = results[:, 0], results[:, 1:]
        if self.host_optimiser:
            flats = self.online, self.gradient, self.mean, self.square
            _descend_each(share_count(), block.trials, *(flat.numpy() for flat in flats))

    def sync(self, block: Block) -> None:
        self._sync((block.trials["tau"] * block.trials["syncing"]).astype(np.float32))

    # The rest runs inside CUDA graphs: no branch on a tensor's value, and no copy to the host.

    def _inputs(self, observations: Tensor) -> Tensor:
        x = observations[..., : self.net.features]  # an action mask may follow
        return x if self.scaling is None else (x - self.scaling[0]) * self.scaling[1]

    @torch.no_grad()
    def predict(self, weights: Parameters, observations: Tensor) -> Tensor:
        return forward(self.net, weights, self._inputs(observations), self.mixed, self.own)

    def learn(
        self, observations: Tensor, lessons: Tensor, targets: Tensor, controls: Tensor
    ) -> Tensor:
        """Returns each trial's loss, followed by its samples' errors."""
        actions, importance = lessons.unbind(dim=2)
        values = forward(self.net, self.leaves, self._inputs(observations), self.mixed, self.own)
        taken = actions.long()[..., None, None].expand(-1, -1, 1, self.net.quantiles)
        each, errors = losses(values.gather(2, taken).squeeze(2), targets, controls[:, 0])
        loss = (importance * each).mean(dim=1, keepdim=True)
        wanted = [self.leaves[name] for name in self.gradients]
        # A sum over trials leaves each one's gradient as it would be alone.
        gradients = torch.autograd.grad(loss.sum(), wanted, materialize_grads=True)
        with torch.no_grad():
            torch._foreach_copy_(list(self.gradients.values()), gradients)
            if not self.host_optimiser:
                self._descend(*controls[:, 1:, None].unbind(dim=1))
            return torch.cat([loss, errors], dim=1)

    def _descend(self, learning: Tensor, max_norm: Tensor, *each: Tensor) -> None:
        rate, epsilon, keep_mean, take_mean, keep_square, take_square = each
        gradient = torch.where(learning > 0, self.gradient, 0)
        gradient *= (max_norm / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        self.mean.mul_(keep_mean).addcmul_(take_mean, gradient)
        self.square.mul_(keep_square).addcmul_(take_square * gradient, gradient)
        self.online.addcdiv_(self.mean * rate, self.square.sqrt() + epsilon, value=-1)

    def approach(self, tau: Tensor) -> Tensor:
        return self.target.lerp_(self.online, tau[:, None])


@compiled
def _pack(trials: Array, samples: Array, controls: Array, lessons: Array) -> None:
    for t in range(len(trials)):
        trial, row = trials[t], controls[t]
        row[0], row[1], row[2] = trial.huber_delta, trial.learning, trial.max_gradient_norm
        by = factors(trial) if trial.learning else Factors(0.0, 1.0, 1.0, 0.0, 1.0, 0.0)
        for i, factor in enumerate(by):
            row[3 + i] = factor
        for i in range(samples.shape[1]):
            lessons[t, i, 0], lessons[t, i, 1] = samples[t, i].action, samples[t, i].weight


@threaded
def _descend_each(
    shares: int, trials: Array, weights: Array, gradient: Array, mean: Array, square: Array
) -> None:
    for t in range(len(trials)):
        if trials[t].learning:
            scale, length = clipping(None, trials[t], gradient[t], None), weights.shape[1]
            for share in prange(shares):
                first, stop = length * share // shares, length * (share + 1) // shares
                ours, slopes = weights[t, first:stop], gradient[t, first:stop]
                means, squares = mean[t, first:stop], square[t, first:stop]
                step(None, trials[t], scale, ours, slopes, means, squares)
