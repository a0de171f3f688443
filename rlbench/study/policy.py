"""Trained policies: plain weights with a description, so opening one runs no stored code."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rlbench.config.schema import Config
from rlbench.core.jit import Array
from rlbench.core.state import TESTING
from rlbench.envs import spaces
from rlbench.errors import UserError
from rlbench.q.architecture import Architecture, Weights
from rlbench.study import own_code
from rlbench.study.assembly import make_world, q_from_weights
from rlbench.study.design import Design
from rlbench.study.folder import FORMAT, Folder, atomic


def write_policy(path: Path, design: Design, weights: Weights, durable: bool) -> None:
    description = {
        "format": FORMAT,
        "observations": spaces.describe(design.encoding.space),
        "rescale": design.encoding.rescale,
        "tabular": design.encoding.tabular,
        "by_head": design.encoding.by_head,
        "heads": design.heads,
        "actions": design.actions,
        "first_action": design.first_action,
        "network": design.net and dataclasses.asdict(design.net),
    }
    with atomic(path, durable) as file:
        file.write(safetensors.numpy.save(weights, {"rlbench": json.dumps(description)}))


class Policy:
    """The greedy policy of one trial, on the CPU. A user's own `network` has to be named."""

    def __init__(self, folder: Folder, trial: int, network: str | None = None) -> None:
        path = folder.file("policies", trial)
        try:
            with safetensors.safe_open(path, "numpy") as file:
                self.weights: Weights = {name: file.get_tensor(name) for name in file.keys()}
                stored = json.loads(file.metadata()["rlbench"])
        except safetensors.SafetensorError as error:
            raise folder.damage(path, error) from None
        self.net = net = _architecture(stored["network"], network)
        if net and net.shapes() != {name: array.shape for name, array in self.weights.items()}:
            raise UserError(f"{path} doesn't fit its network, whose code must have changed.")
        self._rng = np.random.default_rng(0)
        self._first_action = stored["first_action"]
        self._encoding = spaces.Encoding(
            spaces.restore(stored["observations"]),
            stored.get("tabular", not net),
            stored["rescale"],
            stored.get("by_head", False),
        )
        heads = stored.get("heads", net.heads if net else 1)
        self._world = make_world(self._encoding, stored["actions"], heads, 1, 1)
        self._combine = np.mean if net else np.sum  # quantiles, or parts
        self.q = q_from_weights(
            net, [self.weights], "torch" if net and not net.is_plain_mlp else "compiled"
        )

    def q_values(self, observation: Any) -> Array:
        """One value for each action."""
        world, encoded = self._world, self._encoding.encode(observation)
        if np.size(encoded) != self._encoding.features:
            raise ValueError(f"expected one observation from {self._encoding.space}")
        world.observations[0, 0] = encoded
        self.q.values(world.shape, world.observations, world.shape.lanes, TESTING, world.values)
        return self._combine(world.values[0, 0], axis=1)

    def act(self, observation: Any) -> int:
        """An action for the Gymnasium environment."""
        if "random" in self.weights:
            return int(self._rng.integers(self.weights["table"].shape[1]))
        if "actions" in self.weights:  # a planner has settled ties so that episodes end
            return int(self.weights["actions"][self._encoding.encode(observation)])
        return int(self.q_values(observation).argmax()) + self._first_action

    def tabulate(self) -> tuple[Array, Array]:
        """The Q-values and the action in every state, where states are numbered."""
        states = np.arange(self._encoding.shape[0], dtype=self._encoding.dtype).reshape(1, -1, 1)
        values = np.zeros((1, states.size, *self._world.values.shape[2:]), self._world.values.dtype)
        self.q.values(self._world.shape, states, states.size, TESTING, values)
        worths = self._combine(values[0], axis=2)
        return worths, self.weights.get("actions", worths.argmax(axis=1))

    def check_fits(self, design: Design) -> None:
        if (design.encoding.shape, design.actions) != (
            self._encoding.shape,
            self._world.values.shape[2],
        ):
            raise UserError(
                "The environment's observations or actions differ from "
                "those that this policy learned."
            )


def named_by(config: Config) -> str | None:
    return own_code.references(config).get("algo.network")


def _architecture(stored: dict[str, Any] | None, network: str | None) -> Architecture | None:
    if stored is None:
        return None
    fields = {name: _tuples(value) for name, value in stored.items()}
    if "function" not in fields:
        return Architecture(**fields)
    if network is None:
        raise UserError(
            "This policy's network is its author's own code, which loading doesn't run unasked. "
            f"If you trust it, add network={fields['function']!r}."
        )
    from rlbench.q.torch_own import OwnArchitecture

    fields["function"] = network
    return OwnArchitecture(**fields)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
