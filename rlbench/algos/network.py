"""What the families with a network share: its shape, its loss, and where it runs."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rlbench.algos.base import Layout, Learner, Setup
from rlbench.core.loop import QFunction
from rlbench.core.random import Purpose, seeds
from rlbench.core.team import LARGEST_TEAM, WARP
from rlbench.envs.scaling import scaling_for
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.q.architecture import Architecture, Weights
from rlbench.q.mlp.network import Mlp
from rlbench.q.mlp.optimiser import OPTIMISERS
from rlbench.q.mlp.tiles import SIDE
from rlbench.sections import Count, Idle, Positive, Reference, Varying, Whole

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec

_NATURE_CONV = ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0))
_SMALL_CONV = ((32, 3, 1, 1), (32, 3, 1, 1))
_DENSE_SIDE = 7  # up to this, dense layers learn an image as well, and tens of times sooner
_ROWS_AT_ONCE = 64
_WORTH_A_GPU = 5e7  # weights × batch size: a core then needs milliseconds for one update


class Network(Learner):
    has_network = True

    hidden: tuple[Count, ...]
    conv: tuple[tuple[Count, Count, Count, Whole], ...] | Literal["auto"] | None
    dueling: bool
    quantiles: Annotated[int, Field(ge=1, le=1000)]
    layer_norm: bool
    batch_size: Count
    loss: Varying[Literal["mse", "huber"]]
    huber_delta: Varying[Positive]
    max_grad_norm: Varying[Positive | None]
    optimiser: Varying[Literal["adam", "rmsprop", "sgd"]] = "adam"
    momentum: Varying[Annotated[float, Field(ge=0, lt=1)]] = 0.0
    adam_epsilon: Varying[Positive]
    envs: Annotated[int, Field(ge=1, le=65536)]
    mixed_precision: bool | Literal["auto"]
    network: Reference | None = None

    @property
    def copies(self) -> int:
        return self.envs

    def layout(self, config: "Config", task: Task) -> Layout:
        encoding = Encoding(task.observations, tabular=False, rescale=task.rescale)
        net = self._architecture(encoding, task)
        if ":" in self.rule and self.quantiles > 1:
            raise UserError(
                f"algo.rule={self.rule} gives one value, and algo.quantiles needs a "
                "distribution. Set algo.quantiles=1, or use a built-in rule."
            )
        return Layout(encoding, self.quantiles, net, *self._placement(config, task, net))

    def _architecture(self, encoding: Encoding, task: Task) -> Architecture:
        conv, sides = self.conv if isinstance(self.conv, tuple) else (), encoding.shape[1:]
        if sides and (self.conv is None or (self.conv == "auto" and max(sides) > _DENSE_SIDE)):
            conv = _NATURE_CONV if min(sides) >= 36 else _SMALL_CONV
        sizes = encoding.shape, encoding.is_index, int(task.actions.n)
        shared = scaling_for(encoding, task.extremes)._asdict()
        shared |= {"quantiles": self.quantiles, "dueling": self.dueling}
        if self.network:
            from rlbench.q.torch.own import OwnArchitecture

            return OwnArchitecture(*sizes, (), function=self.network, **shared)
        if conv and not encoding.is_image:
            raise UserError("algo.conv needs image observations. Set algo.conv=auto.")
        net = Architecture(*sizes, self.hidden, conv, layer_norm=self.layer_norm, **shared)
        if any(min(shape) < 1 for shape in net.feature_maps()):
            raise UserError(
                f"algo.conv shrinks a {encoding.shape} image to nothing. "
                "Use smaller filters or strides."
            )
        return net

    def _placement(self, config: "Config", task: Task, net: Architecture) -> tuple[str, str]:
        """The backend, and torch's device. Where the compiled loop runs is settled later."""
        device = "cpu" if config.launcher else config.device  # a cluster's job looks for itself
        if config.backend == "compiled":
            if not net.can_be_compiled:
                raise UserError(
                    "backend=compiled covers dense networks: no convolutions or algo.network. "
                    "Use backend=auto."
                )
            if config.device.startswith("cuda") and task.dynamics is None:
                raise UserError(
                    f"backend=compiled can't use a GPU with {config.env.setting}, which runs in "
                    "Python. Use backend=auto or device=cpu."
                )
            return "compiled", "cpu"
        is_heavy = net.parameter_count * self.batch_size > _WORTH_A_GPU
        needs_torch = config.backend == "torch" or not net.can_be_compiled
        if device == "auto":
            device = "cuda" if (needs_torch or is_heavy) and gpus() else "cpu"
        elif task.dynamics is not None and not (needs_torch or is_heavy):
            device = "cpu"
        if device != "cpu" and net.conv and self.mixed_precision is True:
            _check_bfloat16(device)
        return ("torch" if needs_torch or device != "cpu" else "compiled"), device

    def new_q(self, setup: Setup, has_target: bool) -> QFunction:
        spec = setup.specs[0]
        assert spec.net is not None
        weights = [spec.net.initial_weights(seeds(seed, Purpose.WEIGHTS)) for seed in setup.seeds]
        if spec.backend == "compiled":
            return Mlp.of(spec.net, weights, self.batch_size, has_target, spec.loops_on_gpu)
        from rlbench.q.torch.population import Population

        return Population(spec.net, weights, has_target, setup.device, self.is_mixed(setup.device))

    def team_size(self, net: Architecture) -> int:
        """The threads that one trial gets on a GPU: one for every two tiles of the widest layer."""
        tiles = math.ceil(self.batch_size / SIDE) * math.ceil(max(net.widths[1:]) / SIDE)
        return int(np.clip(2 ** (tiles.bit_length() - 2), WARP, LARGEST_TEAM))

    def is_mixed(self, device: str) -> bool:
        if self.mixed_precision != "auto" or device == "cpu":
            return self.mixed_precision is True
        from rlbench.q.torch.device import has_bfloat16

        return has_bfloat16(device)

    @classmethod
    def q_from(cls, weights: Sequence[Weights], layout: Layout) -> QFunction:
        assert layout.net is not None
        if layout.backend == "compiled":
            return Mlp.of(layout.net, list(weights), _ROWS_AT_ONCE, False, layout.device != "cpu")
        from rlbench.q.torch.population import Population

        return Population(layout.net, list(weights), False, layout.device)

    @property
    def updates_a_step(self) -> float:
        raise NotImplementedError

    def step_seconds(self, spec: "TrialSpec") -> float:
        assert spec.net is not None
        return 3e-7 + 1e-10 * spec.net.parameter_count * (1 + self.batch_size * self.updates_a_step)

    def network_bytes(self, spec: "TrialSpec") -> int:
        """Weights, target, gradient, moments and scratch; then activations and their gradients."""
        net = spec.net
        assert net is not None
        cells = sum(map(math.prod, net.feature_maps())) + sum(net.widths) + 2 * net.quantiles**2
        return 4 * (8 * net.parameter_count + 4 * self.batch_size * cells)

    def record_fields(self, spec: "TrialSpec") -> dict[str, Any]:
        is_huber = self.loss == "huber" or self.quantiles > 1
        return super().record_fields(spec) | {
            "huber_delta": self.huber_delta if is_huber else np.inf,
            "max_gradient_norm": self.max_grad_norm or np.inf,
            "optimiser": OPTIMISERS.index(self.optimiser),
            "momentum": self.momentum,
            "adam_epsilon": self.adam_epsilon,
        }

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        if self.quantiles > 1 and self.loss == "mse":
            yield Idle("algo.loss", "quantiles always use Huber's loss", "algo.quantiles")
        if self.quantiles == 1 and self.loss == "mse":
            yield Idle("algo.huber_delta", "algo.loss is mse", "algo.loss algo.quantiles")
        idle = "algo.adam_epsilon" if self.optimiser == "sgd" else "algo.momentum"
        yield Idle(idle, f"algo.optimiser is {self.optimiser}", "algo.optimiser")
        if self.network:
            keys = f"algo.hidden algo.conv{' algo.layer_norm' * self.layer_norm}"
            yield Idle(keys, "algo.network replaces it", "algo.network")

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        if spec.net and not spec.net.conv:
            if self.mixed_precision is True:
                yield Idle("algo.mixed_precision", "this network has no convolutions")
            if self.layer_norm and not self.hidden and not self.network:
                yield Idle("algo.layer_norm", "this network has no hidden layer", "algo.hidden")


def _check_bfloat16(device: str) -> None:
    from rlbench.q.torch.device import has_bfloat16

    if not all(has_bfloat16(gpu) for gpu in gpus() if device in ("cuda", gpu)):
        raise UserError("algo.mixed_precision=true needs an Ampere GPU or later. Set it to auto.")


def gpus() -> list[str]:
    from rlbench.q.torch import device as torch_device

    return torch_device.gpus()
