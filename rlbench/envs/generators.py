"""Makes an environment's episodes follow from their seeds, however it draws its random numbers."""

import contextlib
import functools
import itertools
import pickle
import random
import sys
import threading
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar, cast

import gymnasium
import numpy as np

from rlbench.importing import is_users

Place = tuple[int, tuple[Any, ...]]
"""A layer of an environment, and the way from it to a generator. No way stands for `np_random`."""

_DEEPEST, _MOST_MEMBERS = 2, 100
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_lock = threading.RLock()  # over the global generators
_thread = threading.local()
_of_modules: dict[str, Any] = {}


class Redo(Exception):
    """An environment was caught drawing from a global generator. From now on, all get their own."""

    has_happened: ClassVar[bool] = False


def adopt(namespace: Any) -> None:
    """A generator that a user's module or class holds is shared by all copies, so it is global."""
    with _lock:
        for name, value in vars(namespace).items():
            if isinstance(value, _GENERATORS):
                _of_modules[f"{namespace.__name__}.{name}"] = value


def _globals() -> dict[str, Any]:
    torch = getattr(sys.modules.get("torch"), "default_generator", None)
    return (
        {"random": random, "numpy": np.random} | ({"torch": torch} if torch else {}) | _of_modules
    )


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _global_state() -> list[tuple[Any, Any]]:
    return [(generator, _state_of(generator)) for generator in _globals().values()]


def _set_global_state(states: list[tuple[Any, Any]]) -> None:
    for generator, state in states:
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = state
        else:
            (getattr(generator, "setstate", None) or generator.set_state)(state)


def _seed(generator: Any, seed: int, name: str) -> None:
    """Generators of one kind would give the same numbers, but for their names."""
    seed = (seed ^ zlib.crc32(name.encode())) % 2**32
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        getattr(generator, "manual_seed", generator.seed)(seed)


def _seed_globals(seed: int) -> None:
    for name, generator in _globals().items():
        _seed(generator, seed, name)


def fingerprint() -> dict[int, bytes]:
    """An entry changes whenever its generator is used."""
    states = {id(g): s.numpy() if hasattr(s, "numpy") else s for g, s in _global_state()}
    return {key: pickle.dumps(state) for key, state in states.items()}


def have_moved(before: dict[int, bytes]) -> bool:
    now = fingerprint()
    return any(now.get(key, state) != state for key, state in before.items())


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    with _lock:
        before = _global_state()
        _seed_globals(seed)
        try:
            yield
        finally:
            _set_global_state(before)


@contextlib.contextmanager
def trusted() -> Iterator[None]:
    """Within it, this thread has an environment that hasn't been seen to use them."""
    _thread.trusting = getattr(_thread, "trusting", 0) + 1
    try:
        yield
    finally:
        _thread.trusting -= 1


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Raises Redo if that trust was misplaced."""
    before = fingerprint() if getattr(_thread, "trusting", 0) else {}
    yield
    if before and have_moved(before):
        Redo.has_happened = True
        raise Redo


class OwnGlobals(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Gives an environment the global generators to itself. A change of hands takes a while."""

    _holder: ClassVar[Any] = None  # whose state they are in; None is the rest of the program
    _states: ClassVar[dict[Any, Any]] = {}

    @classmethod
    def _hand_to(cls, holder: Any) -> None:
        if cls._holder is not holder:
            cls._states[cls._holder], cls._holder = _global_state(), holder
            if holder in cls._states:
                _set_global_state(cls._states[holder])

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        with _lock:
            self._hand_to(self)
            _seed_globals(seed)
            return self.env.reset(seed=seed)

    def step(self, action: Any) -> Any:
        with _lock:
            self._hand_to(self)
            return self.env.step(action)

    def close(self) -> None:
        with _lock:
            self._hand_to(None)
            self._states.pop(self, None)
        self.env.close()


def layers(env: Any) -> list[Any]:
    """The environment and its wrappers, from the inside out."""
    found = [env]
    while isinstance(env, gymnasium.Env) and hasattr(getattr(env, "env", None), "step"):
        found.insert(0, env := cast(Any, env).env)
    return found


class OwnGenerators:
    """Seeds those that an environment holds, where its `reset` doesn't."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._layers = layers(env)

    def neglected(self, seed: int) -> list[Place]:
        """After an episode from this seed."""
        found = []
        for depth, layer in enumerate(self._layers):
            found += [(depth, path) for path in _paths(layer, _DEEPEST)]
            is_innermost = isinstance(layer, gymnasium.Env) and layer.unwrapped is layer
            if is_innermost and layer._np_random_seed != seed:
                found.append((depth, ()))
        return found

    def seed(self, places: list[Place], seed: int) -> None:
        for depth, path in places:
            holder = self._layers[depth]
            if not path:
                holder.np_random = np.random.default_rng(seed)
                continue
            for name in path:
                holder = _members(holder).get(name)
            if holder is not None:
                _seed(holder, seed, f"{depth}{path}")


def _members(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, list | tuple):
        return dict(enumerate(holder[:_MOST_MEMBERS]))
    return holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})


def _paths(holder: Any, depth: int) -> Iterator[tuple[Any, ...]]:
    """To the generators that it holds, also within containers and the user's own objects."""
    for name, value in itertools.islice(_members(holder).items(), _MOST_MEMBERS):
        is_used = isinstance(value, gymnasium.Space) and value._np_random is not None
        if is_used or (isinstance(value, _GENERATORS) and name != "_np_random"):
            yield (name,)
        elif depth and name != "env" and not isinstance(value, gymnasium.Env):
            if isinstance(value, list | tuple | dict) or is_users_class(value.__class__):
                yield from ((name, *rest) for rest in _paths(value, depth - 1))


@functools.cache
def is_users_class(kind: Any) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or is_users(
        getattr(module, "__file__", None) or "<frozen>"
    )
