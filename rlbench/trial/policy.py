"""Trained policies: plain weights with a description, so opening one runs no stored code."""

import dataclasses
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from gymnasium.spaces import Box, Discrete

from rlbench.algos.base import Algo, Layout
from rlbench.algos.own_rule import OwnRule, load_rule
from rlbench.config.schema import Config
from rlbench.core.jit import Array, extent
from rlbench.core.loop import QFunction
from rlbench.core.state import EVALUATING
from rlbench.envs import spaces
from rlbench.envs.actions import Actions
from rlbench.errors import UserError
from rlbench.q.architecture import Architecture, Weights
from rlbench.sections import kinds
from rlbench.store.folder import Folder
from rlbench.store.tables import StoredPolicy
from rlbench.trial import own_code
from rlbench.trial.spec import TrialSpec, make_env_batch


def describe_policy(spec: TrialSpec) -> dict[str, Any]:
    return {
        "family": spec.config.algo.family,
        "observations": spaces.describe(spec.encoding.space),
        "rescale": spec.encoding.rescale,
        "tabular": spec.encoding.tabular,
        "by_head": spec.encoding.by_head,
        "heads": spec.heads,
        "actions": spec.actions,
        "first_action": spec.first_action,
        "choices": None if spec.task.choices is None else spaces.describe(spec.task.choices),
        "masked": spec.task.is_masked,
        "function": spec.config.policy if spec.config.algo.name == "fixed" else None,
        "network": spec.net and dataclasses.asdict(spec.net),
    }


def load_policy(folder: Folder, trial: int, network: str | None = None) -> "Policy":
    folder.entry_of(trial)
    trials = np.array([trial])
    for stored in folder.stored.policies(trials):
        return Policy(stored, network)
    raise UserError(f"Trial {trial} has no policy: it is {folder.results(trials)['status'][0]}.")


class Policy:
    """The greedy policy of one trial, on the CPU. Any code of the user's has to be named."""

    def __init__(self, stored: StoredPolicy, code: str | None = None) -> None:
        self.weights, described = dict(stored.weights), stored.description
        self.masks: Array | None = self.weights.pop("masks", None)  # by state, in a known model
        self.is_masked: bool = described.get("masked", False)
        self.net = net = _architecture(described["network"], code)
        if net and net.shapes() != {name: array.shape for name, array in self.weights.items()}:
            raise UserError(
                f"Trial {stored.trial}'s policy doesn't fit its network, "
                "whose code must have changed."
            )
        self._rng = np.random.default_rng(0)
        self._function = described.get("function") and _trusted(code, "function", described)
        self.actions = Actions(
            spaces.restore(described["choices"])
            if described.get("choices")
            else Discrete(described["actions"], start=described["first_action"])
        )
        self.encoding = spaces.Encoding(
            spaces.restore(described["observations"]),
            described["tabular"],
            described["rescale"],
            described["by_head"],
            is_tiled="tilings" in self.weights,
        )
        backend = "torch" if net and not net.can_be_compiled else "compiled"
        self.layout = Layout(self.encoding, described["heads"], net, backend)
        self.family = kinds(Algo, "family")[described["family"]]
        self._envs = make_env_batch(self.layout, described["actions"], 1, 1, extent(1))
        self._combine = np.mean if net else np.sum  # quantiles, or components
        self.q = self.q_for([self.weights])

    def q_for(self, weights: Sequence[Weights], spec: TrialSpec | None = None) -> QFunction:
        """For several trials like this one. A user's function fits whatever task it is given."""
        if self._function and spec:
            return cast(QFunction, OwnRule(self._function, spec.encoding, spec.task))
        return self.family.q_from(weights, self.layout)

    def q_values(self, observation: Any) -> Array:
        """One value for each action."""
        if self._function:
            raise UserError("A fixed policy has no values.")
        envs = self._envs
        envs.observations[0, 0] = self.encoding.encode(observation)
        self.q.values(envs.shape, envs.observations, envs.shape.copies, EVALUATING, envs.values)
        return self._combine(envs.values[0, 0], axis=1)

    def act(self, observation: Any, mask: Any = None) -> Any:
        """An action for the Gymnasium environment. `mask` may be the `info` that holds one."""
        allowed = self._allowed(observation, mask)
        if self._function:
            return load_rule(self._function)(observation, allowed)
        if "random" in self.weights:
            return self.actions[int(self._rng.choice(np.flatnonzero(allowed)))]
        if "actions" in self.weights:  # a planner has settled ties so that episodes end
            planned = int(self.weights["actions"][self.encoding.encode(observation)])
            if allowed[planned]:
                return self.actions[planned]
        return self.actions[int(np.where(allowed, self.q_values(observation), -np.inf).argmax())]

    def _allowed(self, observation: Any, mask: Any) -> Array:
        for holder in (mask, observation) if self.is_masked else ():
            if isinstance(holder, dict) and "action_mask" in holder:
                mask = holder["action_mask"] if isinstance(mask, dict | None) else mask
        if not isinstance(mask, dict | None):
            if not (allowed := self.actions.allowed(mask)).any():
                raise ValueError("The mask allows no action.")
            return allowed
        if self.masks is not None:
            return self.masks[self.encoding.encode(observation)]
        if self.is_masked:
            raise ValueError(
                "This policy learned with an action mask, so it needs one: act(observation, info) "
                "or act(observation, env.action_masks())."
            )
        return np.ones(len(self.actions), bool)

    def tabulate(self) -> tuple[Array, Array]:
        """The Q-values and the action in every state, where states are numbered."""
        states = np.arange(self.encoding.shape[0], dtype=self.encoding.dtype).reshape(1, -1, 1)
        values = np.zeros((1, states.size, *self._envs.values.shape[2:]), self._envs.values.dtype)
        self.q.values(self._envs.shape, states, states.size, EVALUATING, values)
        worths = self._combine(values[0], axis=2)
        worths = worths if self.masks is None else np.where(self.masks, worths, -np.inf)
        return worths, self.weights.get("actions", worths.argmax(axis=1))

    def check_fits(self, spec: TrialSpec) -> None:
        actions = spec.task.actions if spec.task.choices is None else spec.task.choices
        ours, theirs = _form(self.encoding, self.actions.space), _form(spec.encoding, actions)
        if ours != theirs and not self._function:
            raise UserError(
                "The environment's observations or actions differ from "
                "those that this policy learned."
            )


def _form(encoding: spaces.Encoding, actions: spaces.Space) -> tuple[Any, ...]:
    """What gives a policy's inputs and outputs their meaning."""
    parts = [
        (
            name,
            part.shape,
            () if isinstance(part, Box) and not encoding.is_index else spaces.digits_of(part),
        )
        for name, part in spaces.leaves_of("", encoding.space)
    ]
    return parts, encoding.rescale, encoding.dtype, spaces.digits_of(actions)


def named_by(config: Config) -> str | None:
    named = own_code.references(config)
    return named.get("algo.network") or named.get("policy")


def _trusted(code: str | None, kind: str, stored: dict[str, Any]) -> str:
    if code is None:
        raise UserError(
            f"This policy's {kind} is its author's own code, which loading doesn't run unasked. "
            f"If you trust it, add network={stored['function']!r}."
        )
    return code


def _architecture(stored: dict[str, Any] | None, network: str | None) -> Architecture | None:
    if stored is None:
        return None
    fields = {name: _tuples(value) for name, value in stored.items()}
    if "function" not in fields:
        return Architecture(**fields)
    fields["function"] = _trusted(network, "network", fields)
    from rlbench.q.torch.own import OwnArchitecture

    return OwnArchitecture(**fields)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
