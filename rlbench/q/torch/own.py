"""A user's own torch network, as an architecture that a population can stack."""

import io
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn

from rlbench.core.jit import Array
from rlbench.errors import UserError
from rlbench.importing import load_function
from rlbench.q.architecture import Architecture, Weights

_STATEFUL = (nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd)
_seeding = threading.Lock()


@dataclass(frozen=True)
class OwnArchitecture(Architecture):
    """`function` takes an observation's shape and a number of outputs, and returns a module."""

    function: str = ""

    @property
    def can_be_compiled(self) -> bool:
        return False

    def build(self, seed: int = 0) -> nn.Module:
        make = load_function("algo.network", self.function, ("shape", "outputs"))
        with _seeding, torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            return make(self.inputs, self.widths[-1])

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        try:
            module = self.build()
            found = tuple(module(torch.zeros(3, *self.inputs)).shape)
        except UserError:
            raise
        except Exception as error:  # the user's own code may raise anything
            raise UserError(
                f"algo.network={self.function} fails on observations of shape {self.inputs}: "
                f"{type(error).__name__}: {' '.join(str(error).split())}"
            ) from error
        if found != (3, self.widths[-1]):
            raise UserError(
                f"algo.network={self.function} should turn 3 observations into shape "
                f"{(3, self.widths[-1])}, and gives {found}."
            )
        if any(isinstance(layer, _STATEFUL) for layer in module.modules()):
            raise UserError(
                f"algo.network={self.function} has dropout or batch normalisation, and a network "
                "here must depend only on its weights and one observation. Try nn.LayerNorm."
            )
        return {name: tuple(weight.shape) for name, weight in _trained(module).items()}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self._shapes

    def initial_weights(self, seed: Array) -> Weights:
        return {n: w.detach().numpy() for n, w in _trained(self.build(int(seed[0]))).items()}

    def as_onnx(self, weights: Weights, opset: int) -> bytes:
        module, file = self.build().eval(), io.BytesIO()
        module.load_state_dict({n: torch.tensor(w) for n, w in weights.items()}, strict=False)
        options: Any = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
        try:
            with warnings.catch_warnings(action="ignore"):
                example = (torch.zeros(2, *self.inputs),)
                torch.onnx.export(module, example, cast(Any, file), opset_version=opset, **options)
        except RuntimeError as error:
            raise UserError(f"torch can't export algo.network={self.function}: {error}") from error
        return file.getvalue()

    def stacked(self, device: torch.device) -> Callable[[dict[str, Tensor], Tensor], Tensor]:
        """From every trial's weights and [trial, sample, feature] to [trial, sample, output]."""
        module = self.build().to(device).eval()

        def one(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
            return torch.func.functional_call(module, weights, inputs.unflatten(1, self.inputs))

        def each(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
            if len(inputs) > 1:
                return torch.func.vmap(one)(weights, inputs)
            # Alone, a trial can also use the layers that vmap can't.
            return one({name: weight[0] for name, weight in weights.items()}, inputs[0])[None]

        return each


def _trained(module: nn.Module) -> dict[str, nn.Parameter]:
    return {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
