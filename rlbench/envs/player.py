"""Plays one copy of a Gymnasium environment, and writes what it gives into the loop's arrays.

A step here should cost next to nothing beside the environment's own. So the usual types take a
short way, and anything else goes through the encoding, which checks it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, cast

import gymnasium
import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import FAILED, TRUNCATED
from rlbench.envs.actions import Actions
from rlbench.envs.generators import OwnGenerators, Place
from rlbench.envs.spaces import Encoding, EnvironmentFault, parts_of, shown, state_count

MaskSource = Literal["info", "method", "observation"] | None

_MOST_REMEMBERED = 2**18  # numbers
_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})
_REWARD = "the environment's reward"


@dataclass(frozen=True)
class Habits:
    """What it takes to play an environment properly."""

    ending: int = FAILED  # what its terminating means
    mask: MaskSource = None
    offers_mask: bool = False  # even if it is to be ignored
    has_table: bool = False  # of its transitions, called P
    infos: tuple[str, ...] = ()
    uses_globals: bool = False  # the generators of `random`, NumPy or torch
    generators: list[Place] = field(default_factory=list)  # that its reset doesn't seed


@dataclass(frozen=True)
class Rows:
    """One copy's parts of the loop's arrays."""

    now: Array
    next: Array
    first: Array
    ending: Array  # of one
    components: Array
    infos: Array | None = None


class Known(NamedTuple):
    """What has been checked and encoded before. Players may share it."""

    observations: dict[Any, Any]
    masks: dict[bytes | None, bytes]


def mask_from(source: MaskSource, env: Any, observation: Any, info: Any) -> Any:
    """None if it is missing."""
    if source == "method":
        return env.get_wrapper_attr("action_masks")()
    holder = info if source == "info" else observation
    return holder.get("action_mask") if source and isinstance(holder, dict) else None


def as_number(value: Any, name: str) -> float:
    """An array of one stands for its number."""
    if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
        raise EnvironmentFault(f"{name} is {shown(value)}, and should be one number")
    if not np.isfinite(number := float(np.asarray(value).item())):
        raise EnvironmentFault(f"{name} is {number}, and should be a finite number")
    return number


class Player:
    """Every episode has a seed of its own, so its seed and actions are enough to restore it."""

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        habits: Habits,
        encoding: Encoding,
        rows: Rows,
        known: Known,
    ) -> None:
        self.env, self.habits, self.encoding, self.rows = env, habits, encoding, rows
        self.seed, self.played = 0, list[int]()
        self._actions, self._generators = Actions(env.action_space), OwnGenerators(env)
        self._choices, self._step = self._actions.quickest, env.step
        self._write_next = _writer(encoding, rows.next, known.observations)
        self._write_first = _writer(encoding, rows.first, known.observations)
        self._next_mask, self._first_mask = (
            row[encoding.features :].view(np.uint8).data for row in (rows.next, rows.first)
        )
        self._known_masks, self._is_in_info = known.masks, habits.mask == "info"
        self._method = env.get_wrapper_attr("action_masks") if habits.mask == "method" else None
        self._infos = habits.infos if rows.infos is not None else ()
        self._is_plain = not len(rows.components)
        self._has_extras = bool(habits.mask or self._infos or not self._is_plain)

    def start(self, seed: int) -> None:
        """Writes `rows.first`."""
        self.seed, self.played = seed, []
        if self.habits.generators:
            self._generators.seed(self.habits.generators, seed)
        observation, info = self.env.reset(seed=seed)
        self._step = self.env.step
        self._write_first(observation)
        if self.habits.mask:
            self._first_mask[:] = self._mask(observation, info, "reset")

    def restart(self, _: int) -> float:
        self.start(self.seed + 1)
        return 0.0

    def move(self, action: int) -> float:
        """Writes `rows.next`, and the ending if there is one. Returns the reward."""
        self.played.append(action)
        observation, reward, ended, cut, info = self._step(self._choices[action])
        self._write_next(observation)
        if ended or cut:
            self.rows.ending[0] = self.habits.ending if ended else TRUNCATED
        if self._has_extras:
            if self._next_mask:
                self._next_mask[:] = self._mask(observation, info, None if ended or cut else "step")
            if self._infos:
                self._add_infos(info)
            if not self._is_plain:
                self.rows.components[:] = reward
                reward = self.rows.components.sum()
        number: Any = reward if type(reward) in _NUMBERS else as_number(reward, _REWARD)
        return number

    def _mask(self, observation: Any, info: Any, needed_from: str | None) -> bytes:
        if self._method:
            mask = self._method()
        else:
            mask = (info if self._is_in_info else observation).get("action_mask")
        key = mask.tobytes() if type(mask) is np.ndarray else None
        if found := self._known_masks.get(key):
            return found
        if mask is None and needed_from:
            raise EnvironmentFault(
                f"its {needed_from} gave no action_mask, though others do. Give one every time, "
                "or set env.mask=false"
            )
        allowed = np.ones(len(self._actions)) if mask is None else self._actions.allowed(mask)
        found = allowed.astype(self.rows.next.dtype).tobytes()
        if key and len(self._known_masks) * len(allowed) < _MOST_REMEMBERED:
            self._known_masks[key] = found
        return found

    def _add_infos(self, info: dict[str, Any]) -> None:
        assert self.rows.infos is not None
        for place, key in enumerate(self._infos):
            if (value := info.get(key)) is not None:
                is_usual = type(value) in _NUMBERS and math.isfinite(value)
                self.rows.infos[place] += value if is_usual else as_number(value, f"info[{key!r}]")

    def complain(self, is_first: int, reward: float = 0.0) -> float:
        """Says what is wrong with a step that the loop has refused."""
        row = self.rows.first if is_first else self.rows.next
        as_number(reward, _REWARD)
        for place in np.flatnonzero(~np.isfinite(row)).tolist():
            as_number(row[place], f"entry {place} of an observation")
        raise EnvironmentFault("an action mask allows no action, though the episode isn't over")


def _writer(encoding: Encoding, row: Array, known: dict[Any, Any]) -> Callable[[Any], None]:
    features, space = row[: encoding.features], encoding.space

    def write(observation: Any) -> None:
        features[...] = encoding.encode(observation)

    if isinstance(space, gymnasium.spaces.Box) and not (encoding.is_index or encoding.rescale):
        view, shape = encoding.unflattened(features), space.shape
        raw, is_float = features.view(np.uint8).data, features.dtype.kind == "f"
        same = None if encoding.channels_last else features.dtype

        def write_array(observation: Any) -> None:
            if type(observation) is not np.ndarray or observation.shape != shape:
                write(observation)
            elif observation.dtype is same:
                raw[:] = observation.tobytes()
            elif is_float or observation.dtype == np.uint8:
                view[...] = observation
            else:
                write(observation)

        return write_array
    if not state_count(space) or isinstance(space, gymnasium.spaces.Dict):
        return write
    is_array = bool(space.shape) and not parts_of(space)
    is_number = encoding.is_index and not encoding.by_head
    cells, where = cast(Any, (features.data, 0) if is_number else (features, ...))

    def write_known(observation: Any) -> None:
        try:
            key = observation.tobytes() if is_array else observation
            cells[where] = known[key]
        except KeyError:
            if len(known) >= _MOST_REMEMBERED // encoding.features:
                known.clear()
            cells[where] = known[key] = encoding.encode(observation)
        except (TypeError, AttributeError):  # it can't be a key
            write(observation)

    return write_known
