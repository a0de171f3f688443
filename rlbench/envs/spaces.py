"""How Gymnasium observations become a Q-function's input, and how spaces are stored as data."""

import functools
import math
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbench.core.jit import Array
from rlbench.errors import UserError

Space = spaces.Space[Any]


class EnvironmentFault(ValueError):
    """An environment has broken Gymnasium's rules. The message says how."""


@dataclass(frozen=True)
class Encoding:
    """A state's number (for a table, or one-hot), an image with channels first, or a vector."""

    space: Space
    tabular: bool
    rescale: bool = False  # map each bounded feature of a vector onto [−1, 1]
    by_head: bool = False  # each entry of a MultiDiscrete space is a state, for a head of its own
    is_exact: bool = False  # its floats have 64 bits, so that decoding loses nothing
    actions: int = 0  # in the mask that follows the features, if there is one
    is_tiled: bool = False  # whether a table takes its features through tile coding

    @cached_property
    def is_index(self) -> bool:
        return self.tabular or isinstance(self.space, spaces.Discrete)

    @property
    def has_a_table(self) -> bool:
        return self.tabular or self.is_tiled

    @cached_property
    def is_image(self) -> bool:
        space = self.space
        if self.is_index or not isinstance(space, spaces.Box):
            return False
        return len(space.shape) == 3 or (len(space.shape) == 2 and space.dtype == np.uint8)

    @cached_property
    def channels_last(self) -> bool:
        shape = self.space.shape or ()
        return self.is_image and len(shape) == 3 and shape[2] < shape[0] and shape[1] != shape[2]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """(states,), (channels, height, width) or (features,)."""
        if self.by_head:
            return (max(self._choices[0]),)
        if self.is_index:
            return (state_count(self.space) or 0,)
        if self.is_image:
            shape = (1, *(self.space.shape or ()))[-3:]
            return (shape[2], *shape[:2]) if self.channels_last else shape
        return (spaces.flatdim(self.space),)

    @property
    def features(self) -> int:
        if self.by_head:
            return len(self._choices[0])
        return 1 if self.is_index else math.prod(self.shape)

    @property
    def width(self) -> int:
        return self.features + self.actions

    @property
    def layout(self) -> tuple[int, ...]:
        return self.shape if self.is_image else (self.features,)

    @cached_property
    def _choices(self) -> tuple[list[int], list[int]]:
        return digits_of(self.space)

    @property
    def dtype(self) -> type[np.generic]:
        if self.is_index:  # unsigned numbers index a table faster, but torch can't compare them
            return np.uint32 if self.tabular else np.int32
        if self.is_image and self.space.dtype == np.uint8:
            return np.uint8
        return np.float64 if self.is_exact else np.float32

    @property
    def bytes(self) -> int:
        """Of one observation."""
        return self.width * np.dtype(self.dtype).itemsize

    def encode(self, observation: Any) -> Array | int:
        """Raises EnvironmentFault if it doesn't fit the space. A Box's bounds aren't checked."""
        if self.by_head:
            return _choices_made(self.space, observation)
        if self.is_index:
            return _state_number(self.space, observation)
        if self.is_image:
            return self.flattened(_as_array(self.space, observation))
        vector = _as_vector(self.space, observation)
        return (vector - self.range[0]) / self.range[1] if self.rescale else vector

    def flattened(self, image: Array) -> Array:
        return np.ravel(np.moveaxis(image, 2, 0) if self.channels_last else image)

    def unflattened(self, features: Array) -> Array:
        """A view of a Box's features, in the shape that the environment gives them."""
        if self.channels_last:
            return np.moveaxis(features.reshape(self.shape), 0, 2)
        return features.reshape(self.space.shape or ())

    def decode(self, features: Array) -> Any:
        """The observation that has these features."""
        if self.is_index:
            return _numbered_state(self.space, int(features[0]))
        if isinstance(self.space, spaces.Box):
            return self.unflattened(features).astype(self.space.dtype)
        return spaces.unflatten(self.space, features)

    @cached_property
    def bounds(self) -> Array:
        """The lowest and the highest that the space allows for each feature."""
        box: Any = self.space if self.is_image else spaces.flatten_space(self.space)
        return np.array([self.flattened(box.low), self.flattened(box.high)], float)

    @cached_property
    def range(self) -> tuple[Array, Array]:
        """Each feature's middle and half-width. Bounds beyond a million stand for none."""
        low, high = self.bounds
        is_bounded = (low > -1e6) & (high < 1e6) & (low < high)
        low = np.where(is_bounded, low, -1)
        high = np.where(is_bounded, high, 1)
        return (high + low) / 2, (high - low) / 2


def parts_of(space: Any) -> dict[Any, Any]:
    """Those of a Tuple or a Dict. Other spaces have none."""
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else {}


def leaves_of(name: str, space: Any) -> list[tuple[str, Any]]:
    """The spaces that have no parts, each with a name that tells where it is."""
    named = [leaves_of(f"{name}_{key}", part) for key, part in parts_of(space).items()]
    return [leaf for each in named for leaf in each] or [(name, space)]


def _factors(space: Any, value: Any) -> list[tuple[Any, Any]]:
    parts = parts_of(space)
    try:
        if isinstance(space, spaces.Dict) or len(value) == len(parts):
            return [(part, value[key]) for key, part in parts.items()]
    except (TypeError, LookupError):
        pass
    raise EnvironmentFault(f"the observation {shown(value)} doesn't have the parts of {space}")


def shown(value: Any) -> str:
    return textwrap.shorten(repr(value.item() if isinstance(value, np.generic) else value), 120)


def _as_array(space: Any, value: Any) -> Array:
    """A number may stand for an array of one, and a flat array for a folded one."""
    try:
        array = np.asarray(value)
    except ValueError:  # its rows differ in length
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise EnvironmentFault(f"the observation {shown(value)} isn't numbers, as {space} is")
    sides = [[side for side in shape if side != 1] for shape in (array.shape, space.shape)]
    is_folded = min(map(len, sides)) <= 1 and array.size == math.prod(space.shape)
    if sides[0] != sides[1] and not is_folded:
        raise EnvironmentFault(
            f"an observation has the shape {array.shape}, but its space has the shape {space.shape}"
        )
    if np.issubdtype(space.dtype, np.integer) and array.dtype.kind == "f" and (array % 1).any():
        wrong = array.flat[(array % 1 != 0).argmax()]
        raise EnvironmentFault(
            f"an observation has the value {wrong}, and {space} is whole numbers"
        )
    return array.reshape(space.shape)


def _as_vector(space: Any, value: Any) -> Array:
    if isinstance(space, spaces.Box):
        return _as_array(space, value).ravel()
    if parts_of(space):
        return np.concatenate([_as_vector(*pair) for pair in _factors(space, value)])
    choices = _choices_made(space, value)
    if isinstance(space, spaces.MultiBinary):
        return choices
    sizes = digits_of(space)[0]
    one_hot = np.zeros(sum(sizes), np.float32)
    one_hot[np.cumsum(sizes) - sizes + choices] = 1
    return one_hot


def _choices_made(space: Any, value: Any) -> Array:
    """Each counted from 0."""
    sizes, firsts = digits_of(space)
    choices = _as_array(space, value).ravel().astype(np.int64) - firsts
    if not ((choices >= 0) & (choices < sizes)).all():
        raise EnvironmentFault(f"the observation {shown(value)} is outside {space}")
    return choices


def digits_of(space: Any) -> tuple[list[int], list[int]]:
    """The sizes and first values of an array of choices. Other spaces have none."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)], [int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist(), space.start.ravel().tolist()
    if isinstance(space, spaces.MultiBinary):
        return [2] * math.prod(space.shape), [0] * math.prod(space.shape)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.integer):
        low, high = space.low.ravel().tolist(), space.high.ravel().tolist()
        return [b - a + 1 for a, b in zip(low, high, strict=True)], low
    return [], []


def state_count(space: Any) -> int | None:
    """None for a continuous space."""
    if parts := parts_of(space):
        return math.prod(state_count(part) or 0 for part in parts.values()) or None
    sizes = digits_of(space)[0]
    return math.prod(sizes) if sizes else None


def _state_number(space: Any, value: Any) -> int:
    if (digits := digits_of(space))[0]:
        pairs = zip(digits[0], _choices_made(space, value).tolist(), strict=True)
        return functools.reduce(lambda number, pair: number * pair[0] + pair[1], pairs, 0)
    number = 0
    for part, item in _factors(space, value):
        number = number * (state_count(part) or 0) + _state_number(part, item)
    return number


def _numbered_state(space: Any, number: int) -> Any:
    if isinstance(space, spaces.Discrete):
        return number + int(space.start)
    if (digits := digits_of(space))[0]:
        choices = np.add(np.unravel_index(number, digits[0]), digits[1])
        return choices.astype(space.dtype).reshape(space.shape)
    parts = parts_of(space)
    numbers = np.unravel_index(number, [state_count(part) or 0 for part in parts.values()])
    items = map(_numbered_state, parts.values(), map(int, numbers))
    return tuple(items) if isinstance(space, spaces.Tuple) else dict(zip(parts, items, strict=True))


def describe(space: Any) -> dict[str, Any]:
    """The space as JSON, so that a stored policy needs none of its environment's code."""
    match space:
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "type": "MultiDiscrete",
                "nvec": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": list(space.shape)}
        case spaces.Box():
            bounds = {"low": _bound(space.low), "high": _bound(space.high)}
            return {"type": "Box", **bounds, "shape": list(space.shape), "dtype": str(space.dtype)}
        case spaces.Tuple():
            return {"type": "Tuple", "parts": [describe(part) for part in space.spaces]}
        case spaces.Dict():
            return {"type": "Dict", "parts": [[k, describe(v)] for k, v in space.spaces.items()]}
    raise UserError(
        f"Observations of type {type(space).__name__} aren't supported. "
        "Use Discrete, MultiDiscrete, MultiBinary, Box, Tuple or Dict, or leave that part out with "
        "one of env.wrappers."
    )


def _bound(values: Array) -> Any:
    """JSON has no infinity, so that is spelled "inf", which NumPy reads back."""
    cells = np.where(np.isinf(values), values.astype(str), values.astype(object))
    return cells.flat[0] if values.min() == values.max() else cells.tolist()


def restore(description: dict[str, Any]) -> Space:
    match description:
        case {"type": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, start=start)
        case {"type": "MultiBinary", "n": n}:
            return spaces.MultiBinary(n)
        case {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}:
            return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
        case {"type": "Tuple", "parts": parts}:
            return spaces.Tuple(map(restore, parts))
        case {"type": "Dict", "parts": parts}:
            return spaces.Dict([(key, restore(part)) for key, part in parts])
    raise UserError(
        f"Unknown space {description.get('type')!r}. A newer rlbench may have stored it."
    )
