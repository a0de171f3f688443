"""Makes a Gymnasium environment from an id, a class or a factory, in the old API or the new."""

import contextlib
import copy
import importlib
import inspect
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import get_env_id, parse_env_id
from gymnasium.utils.step_api_compatibility import convert_to_terminated_truncated_step_api

from rlbench.envs import generators
from rlbench.errors import UserError, suggest
from rlbench.importing import load_function, load_module

AnyEnv = gymnasium.Env[Any, Any]

_modern: set[tuple[type, str]] = set()
_IN_MAIN = "If a script or a notebook defines it, call rlbench from there, or move it to a module."


def make(id: str, kwargs: Mapping[str, Any], max_steps: int | None) -> AnyEnv:
    """Only a registered one gets a wrapper for the time limit."""
    module, _, name = id.rpartition(":")
    kwargs = copy.deepcopy(kwargs)  # it may change a list that it is given
    if module:
        generators.adopt(found := load_module("env.id", id))
        if name.isidentifier() and not _is_registered(name):
            return _unregistered(found, name, kwargs)
    elif id not in gymnasium.registry:
        importlib.import_module("ale_py")  # registers the Atari games, under old names too
    limit = {"max_episode_steps": max_steps} if max_steps else {}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        env = gymnasium.make(name, disable_env_checker=True, **{**limit, **kwargs})
    _modernise(env.unwrapped, kwargs)
    return env


def _is_registered(name: str) -> bool:
    """Under this name, with a version or none."""
    return any(get_env_id(*parse_env_id(id)[:2], None) == name for id in gymnasium.registry)


def _unregistered(module: Any, name: str, kwargs: Mapping[str, Any]) -> AnyEnv:
    if not callable(maker := getattr(module, name, None)):
        options = [n for n, value in vars(module).items() if callable(value) and n[0] != "_"]
        is_script = module.__name__ == "__main__"
        hint = _IN_MAIN if is_script else suggest(name, options)
        raise UserError(f"{module.__name__} has no {name}. {hint}")
    env = maker(**kwargs)
    for needed in ("reset", "step", "observation_space", "action_space"):
        if getattr(env, needed, None) is None:
            raise UserError(f"it gives a {type(env).__name__}, which has no {needed}.")
    if not isinstance(env, gymnasium.Env):
        _modernise(env, kwargs)
        return _Lookalike(env)
    _modernise(env.unwrapped, kwargs)
    return env


def wrapped(env: AnyEnv, wrapper: str | Mapping[str, Any]) -> AnyEnv:
    options = {"wrapper": wrapper} if isinstance(wrapper, str) else dict(wrapper)
    reference = options.pop("wrapper")
    made = load_function("env.wrappers", reference)(env, **copy.deepcopy(options))
    if not isinstance(made, gymnasium.Env):
        raise UserError(f"{reference} in env.wrappers should return an environment.")
    return made


def _modernise(env: Any, kwargs: Mapping[str, Any]) -> None:
    """Touching an object's `vars` slows its every attribute, so later copies are spared."""
    if (kind := (type(env), repr(kwargs))) not in _modern:
        _Moderniser(env, kind)


class _Moderniser:
    """Stands in for an environment's methods, until they turn out to have the new API's form."""

    def __init__(self, env: Any, kind: tuple[type, str]) -> None:
        self._kind, env.__dict__ = kind, dict(vars(env))  # its class no longer shares these keys
        parameters = inspect.signature(env.reset).parameters
        takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
        self._takes = {name for name in ("seed", "options") if takes_any or name in parameters}
        self._env, self._stand_ins = env, {"reset": self.reset, "step": self.step}
        self._own = {name: vars(env)[name] for name in self._stand_ins if name in vars(env)}
        vars(env).update(self._stand_ins)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        with self._aside() as env:
            if "seed" not in self._takes and callable(getattr(env, "seed", None)):
                env.seed(seed)
            given = {"seed": seed, "options": options}
            result = env.reset(**{name: given[name] for name in self._takes})
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                return result, {}
            if len(self._takes) == 2:
                self._stand_ins.pop("reset", None)
            return result

    def step(self, action: Any) -> Any:
        with self._aside() as env:
            result = env.step(action)
            if isinstance(result, tuple) and len(result) == 4:
                return convert_to_terminated_truncated_step_api((*result[:3], result[3] or {}))
            self._stand_ins.pop("step", None)
            return result

    @contextlib.contextmanager
    def _aside(self) -> Iterator[Any]:
        """The environment may call its own methods, or copy itself."""
        for name in self._stand_ins:
            vars(self._env).pop(name, None)
        vars(self._env).update(self._own)
        try:
            yield self._env
        finally:
            vars(self._env).update(self._stand_ins)
            if not (self._stand_ins or self._own):
                _modern.add(self._kind)


class _Lookalike(AnyEnv):
    """Stands for an environment of the old `gym` package, or one with no base class."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space, self.action_space = map(
            _as_gymnasiums, (env.observation_space, env.action_space)
        )
        for name in ("action_masks", "render", "close"):
            if hasattr(env, name):
                setattr(self, name, getattr(env, name))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        return self.env.step(action)


def _as_gymnasiums(space: Any) -> Any:
    match type(space).__name__:
        case _ if isinstance(space, spaces.Space):
            return space
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "Box":
            return spaces.Box(space.low, space.high, dtype=space.dtype)
        case "Tuple":
            return spaces.Tuple(map(_as_gymnasiums, space.spaces))
        case "Dict":
            return spaces.Dict([(key, _as_gymnasiums(part)) for key, part in space.spaces.items()])
    raise UserError(f"{space!r} should be one of the spaces in gymnasium.spaces.")


def adopt_generators(env: AnyEnv) -> None:
    for kind in {kind for layer in generators.layers(env) for kind in type(layer).__mro__}:
        if generators.is_users_class(kind):
            generators.adopt(sys.modules[kind.__module__])
            generators.adopt(kind)
