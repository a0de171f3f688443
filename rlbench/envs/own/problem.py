"""A user's module of plain functions, and those functions behind Gymnasium's interface."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlbench.envs.spaces import EnvironmentFault, shown
from rlbench.errors import UserError, suggest

_BY_PLACE = {"reset": 0, "step": 2, "mask": 2, "states": 0, "actions": 0, "max_steps": 0}
"""How many of each function's arguments come first. The others are settings, or `rng`."""
NAMES = tuple(_BY_PLACE)


class Problem:
    def __init__(self, module: ModuleType, given: Mapping[str, Any]) -> None:
        self._module = module
        self.functions = {n: f for n in NAMES if callable(f := getattr(module, n, None))}
        for name in ("reset", "step"):
            if name not in self.functions:
                raise UserError(f"it has no function {name}.")
        self.keywords: dict[str, list[str]] = {}
        defaults: dict[str, Any] = {}
        for name, function in self.functions.items():
            parameters = list(inspect.signature(function).parameters.values())
            first, rest = parameters[: _BY_PLACE[name]], parameters[_BY_PLACE[name] :]
            if len(first) < _BY_PLACE[name] or "rng" in (p.name for p in first):
                raise UserError(f"its {name} should take a state and an action first.")
            rest = [p for p in rest if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
            self.keywords[name] = [p.name for p in rest]
            if "rng" in self.keywords[name] and name not in ("reset", "step"):
                raise UserError(f"only reset and step can take rng, and its {name} does.")
            for p in (p for p in rest if p.default is not p.empty and p.name != "rng"):
                if not np.array_equal(defaults.setdefault(p.name, p.default), p.default):
                    raise UserError(f"its functions have different defaults for {p.name}.")
        self.settings = _settings(self.keywords, defaults, given)
        self.actions, self.max_steps = self._count("actions"), self._count("max_steps")
        if self.actions is None:
            raise UserError("it should say how many actions there are, as in `actions = 4`.")
        self.states = self._fact("states")
        if self.states is not None and not _are_counts(self.states):
            raise UserError(f"states is {shown(self.states)}, not a count or a tuple of counts.")

    def bound(self, name: str, rng: Any = None) -> dict[str, Any]:
        return {key: rng if key == "rng" else self.settings[key] for key in self.keywords[name]}

    def _fact(self, name: str) -> Any:
        """A value, or a function of the settings."""
        if name in self.functions:
            return self.functions[name](**self.bound(name))
        return getattr(self._module, name, None)

    def _count(self, name: str) -> Any:
        if (count := self._fact(name)) is not None and (np.ndim(count) or not _are_counts(count)):
            raise UserError(f"{name} is {shown(count)}, and should be a whole number above 0.")
        return count and int(count)


def _are_counts(value: Any) -> bool:
    array = np.asarray(value)
    return array.dtype.kind in "iu" and array.ndim <= 1 and bool((array > 0).all())


def _settings(
    keywords: Mapping[str, list[str]], defaults: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    names = {name for each in keywords.values() for name in each} - {"rng"}
    for name in given.keys() - names:
        hint = suggest(name, names) if names else ""
        raise UserError(f"no function of it takes env.kwargs.{name}. {hint}")
    for name in names - given.keys() - defaults.keys():
        raise UserError(f"its setting {name} has no default. Give it as env.kwargs.{name}.")
    return {n: copy.deepcopy(given[n]) if n in given else defaults[n] for n in sorted(names)}


class Form(NamedTuple):
    """Of the states that the functions pass to each other."""

    kind: Any  # tuple, list or ndarray; None for one number
    is_whole: list[bool]  # for each entry

    @classmethod
    def of(cls, problem: Problem, examples: Sequence[Any]) -> "Form":
        each = [state if isinstance(state, tuple | list) else np.ravel(state) for state in examples]
        is_whole = np.all(
            [[isinstance(x, int | np.integer | np.bool_) for x in e] for e in each], 0
        )
        kind = next((k for k in (tuple, list) if isinstance(examples[0], k)), np.ndarray)
        is_whole |= problem.states is not None
        return cls(kind if np.ndim(examples[0]) else None, is_whole.tolist())

    def as_given(self, observation: Any) -> Any:
        pairs = zip(np.ravel(observation).tolist(), self.is_whole, strict=True)
        entries = [int(x) if is_whole and x == int(x) else x for x, is_whole in pairs]
        if self.kind is None:
            return entries[0]
        return np.array(entries) if self.kind is np.ndarray else self.kind(entries)


class Interpreted(gymnasium.Env[Any, Any]):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.action_space = spaces.Discrete(problem.actions)
        if problem.states is None:
            self.reset(seed=0)
            self.observation_space = spaces.Box(-np.inf, np.inf, (np.size(self.state),), np.float64)
        elif np.ndim(problem.states):
            self.observation_space = spaces.MultiDiscrete(problem.states)
        else:
            self.observation_space = spaces.Discrete(problem.states)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._step_keywords = self.problem.bound("step", self.np_random)
        self.state = self.problem.functions["reset"](**self.problem.bound("reset", self.np_random))
        return self.state, self._info(False)

    def step(self, action: int) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        result = self.problem.functions["step"](self.state, action, **self._step_keywords)
        if not isinstance(result, tuple) or len(result) != 3:
            raise EnvironmentFault(
                f"its step gave {shown(result)}, not a next state, a reward and whether it ended"
            )
        self.state, reward, ended = result
        return self.state, reward, ended, False, self._info(ended)

    def _info(self, ended: bool) -> dict[str, Any]:
        state, mask = self.state, self.problem.functions.get("mask")
        if mask is None or ended:
            return {}
        keywords, actions = self.problem.bound("mask"), range(self.problem.actions)
        return {"action_mask": np.array([bool(mask(state, a, **keywords)) for a in actions])}
