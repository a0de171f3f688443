"""Plays a Gymnasium environment at random before a study, to check it and learn its habits."""

import contextlib
import inspect
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlbench.core.jit import Array
from rlbench.core.state import RUNNING
from rlbench.envs import generators
from rlbench.envs.actions import Actions
from rlbench.envs.gym_adapter import MakeEnv, component_count
from rlbench.envs.player import Habits, Known, MaskSource, Player, Rows, mask_from
from rlbench.envs.spaces import Encoding, EnvironmentFault, describe, parts_of, shown
from rlbench.errors import UserError, suggest

_STEPS, _REPEATED_STEPS = 300, 50
_FIRST_SEED = 2**32 - 2**16  # no trial's episodes get this far


@dataclass
class Survey:
    habits: Habits
    extremes: Array  # the lowest and highest of each feature, as a network sees them
    examples: tuple[Any, ...] = ()  # an observation of each type that it gave
    is_endless: bool = False
    has_memory: bool = False  # of earlier episodes, so that copies would repeat each other's
    notes: list[str] = field(default_factory=list)


class _Stumbled(Exception):
    """The environment's own `step` raised. Its trials will say so, and others may still run."""


class _Inspected(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes the checks that are too slow for every step."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.info_keys: set[str] = set()
        self.mask: MaskSource = "method" if env.has_wrapper_attr("action_masks") else None
        self.examples: dict[Any, Any] = {}
        self.stray = ""  # the first value outside a Box

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed)
        self._look(result[0], result[1])
        return result

    def step(self, action: Any) -> Any:
        try:
            result = self.env.step(action)
        except EnvironmentFault:
            raise
        except Exception as error:
            if "unpack" not in str(error) or _is_deeper_than_wrappers(error):
                raise _Stumbled from error
            result = None
        if not isinstance(result, Sequence) or len(result) != 5 or not isinstance(result[4], dict):
            raise EnvironmentFault(
                "its step should return observation, reward, terminated, truncated and a dict"
            )
        if any(np.size(flag) != 1 for flag in result[2:4]):
            raise EnvironmentFault(f"terminated and truncated are {shown(result[2:4])}, not flags")
        self.info_keys |= result[4].keys()
        self._look(result[0], result[4])
        return result

    def _look(self, observation: Any, info: Any) -> None:
        Encoding(self.observation_space, tabular=False).encode(observation)
        entries = observation if isinstance(observation, tuple | list) else ()
        kinds = type(observation), getattr(observation, "dtype", None), *map(type, entries)
        self.examples[kinds] = observation
        self.stray = self.stray or _stray_value(self.observation_space, observation)
        for source in ("info", "observation"):
            if not self.mask and mask_from(source, self, observation, info) is not None:
                self.mask = source


def _is_deeper_than_wrappers(error: BaseException) -> bool:
    frame = inspect.getinnerframes(error.__traceback__)[-1].frame  # type: ignore[arg-type]
    return not isinstance(frame.f_locals.get("self"), gymnasium.Wrapper)


def _stray_value(space: Any, value: Any) -> str:
    if isinstance(space, spaces.Box):
        array = np.reshape(value, space.shape)
        slack = 1e-6 * np.abs(array) if space.dtype.kind == "f" else 0
        for i in np.flatnonzero((array + slack < space.low) | (array - slack > space.high))[:1]:
            bounds = f"{space.low.flat[i]} to {space.high.flat[i]}"
            return f"entry {i} of an observation was {array.flat[i]}, outside its space's {bounds}"
    return next(filter(None, (_stray_value(p, value[k]) for k, p in parts_of(space).items())), "")


def survey(make: MakeEnv, habits: Habits, wants_mask: bool, limit: int, is_cap: bool) -> Survey:
    """`is_cap` says that the time limit is ours. Raises EnvironmentFault or UserError."""
    with contextlib.closing(_Inspected(make())) as env, generators.seeded_globals(0):
        Actions(env.action_space).check()
        describe(env.observation_space)
        untouched = generators.fingerprint()
        env.reset(seed=_FIRST_SEED)
        habits = replace(habits, mask=env.mask if wants_mask else None)
        # A generator may be made, or a mask first given, only once an episode is under way.
        list(_play(env, habits, limit, _REPEATED_STEPS))
        env.reset(seed=_FIRST_SEED)
        habits = replace(
            habits,
            mask=env.mask if wants_mask else None,
            has_table=isinstance(getattr(env.unwrapped, "P", None), dict | list),
            offers_mask=bool(env.mask),
            generators=generators.OwnGenerators(env.env).neglected(_FIRST_SEED),
        )
        uses_globals = generators.have_moved(untouched)
    with contextlib.closing(_Inspected(make())) as env, generators.seeded_globals(0):
        found, untouched = Survey(habits, np.zeros(0)), generators.fingerprint()
        _explore(env, found, limit, is_cap)
        uses_globals |= generators.have_moved(untouched)
        found.habits = replace(habits, uses_globals=uses_globals)
        found.examples = tuple(env.examples.values())
        _check_infos(env, habits.infos)
        found.notes += [f"{env.stray}."] * bool(env.stray)
    _check_repeats(make, found, limit)
    return found


def _check_repeats(make: MakeEnv, found: Survey, limit: int) -> None:
    """Plays the same episodes on two copies, then on one again, and then beside other ones."""

    def trace(env: Any, first_seed: int = _FIRST_SEED) -> Iterator[tuple[Any, ...]]:
        steps = _play(env, found.habits, limit, _REPEATED_STEPS, first_seed)
        return ((row.tobytes(), *rest) for row, *rest in steps)

    with contextlib.ExitStack() as cleanup:
        one, other = (
            cleanup.enter_context(contextlib.closing(generators.OwnGlobals(_Inspected(make()))))
            for _ in range(2)
        )
        if (alone := list(trace(one))) != list(trace(other)):
            found.notes.append("one seed gave two different episodes, so results won't repeat.")
            found.has_memory = True
        elif list(trace(one)) != alone:
            found.notes.append(
                "an episode depends on those before it, not only on its seed. So one copy plays "
                "each evaluation, and a resumed trial won't go on exactly."
            )
            found.has_memory = True
        elif _beside(trace(one), trace(other, _FIRST_SEED + 999)) != alone:
            raise EnvironmentFault(
                "its copies disturb each other, so they share something that changes, such as a "
                "global variable or an attribute of the class. Keep it in each copy's own state"
            )


def _beside(steps: Iterator[Any], others: Iterator[Any]) -> list[Any]:
    return [
        step for step, _ in zip(steps, itertools.chain(others, itertools.repeat(0)), strict=False)
    ]


def _explore(env: _Inspected, found: Survey, limit: int, is_cap: bool) -> None:
    """Goes on up to our cap, if no episode has ended before."""
    has_ended = False
    for row, _, steps, is_over in _play(env, found.habits, limit, max(_STEPS, limit * is_cap)):
        if not found.extremes.size:
            found.extremes = np.array([row, row], float)
        np.minimum(found.extremes[0], row, out=found.extremes[0])
        np.maximum(found.extremes[1], row, out=found.extremes[1])
        has_ended |= is_over
        if has_ended and steps >= _STEPS:
            break
    found.is_endless = is_cap and not has_ended and steps >= limit


def _play(
    env: Any, habits: Habits, limit: int, steps: int, first_seed: int = _FIRST_SEED
) -> Iterator[tuple[Array, float, int, bool]]:
    """Each observation's features, its reward, the steps so far, and if the environment ended."""
    actions, rng = len(Actions(env.action_space)), np.random.default_rng(first_seed - _FIRST_SEED)
    encoding = Encoding(env.observation_space, False, actions=actions * bool(habits.mask))
    now, after, first = np.zeros((3, encoding.width), encoding.dtype)
    sums = np.zeros(component_count(env)), np.zeros(len(habits.infos))
    rows = Rows(now, after, first, np.zeros(1, np.int64), *sums)
    player, taken = Player(env, habits, encoding, rows, Known({}, {})), 0
    player.seed = first_seed
    with contextlib.suppress(_Stumbled):
        while taken < steps:
            player.restart(0)
            row, reward, rows.ending[0] = first, 0.0, RUNNING
            while True:
                is_over, mask = rows.ending[0] != RUNNING, row[encoding.features :]
                is_stuck = len(mask) and not (is_over or mask.any())
                if is_stuck or not (np.isfinite(row).all() and np.isfinite(reward)):
                    player.complain(row is first, reward)
                yield row[: encoding.features], reward, taken, bool(is_over)
                if is_over or len(player.played) >= limit or taken >= steps:
                    break
                pick = rng.choice(np.flatnonzero(mask)) if len(mask) else rng.integers(actions)
                row, reward, taken = after, player.move(int(pick)), taken + 1


def _check_infos(env: _Inspected, keys: Sequence[str]) -> None:
    """A key that random play didn't meet may still come, as long as the code has it."""
    for key in set(keys) - env.info_keys:
        known = [each for each in env.info_keys if isinstance(each, str)]
        if not _is_in_source(env, key):
            hint = suggest(key, known) if known else "Its steps gave no info."
            raise UserError(f"its info has no {key}, which env.info asks for. {hint}")


def _is_in_source(env: Any, key: str) -> bool:
    kinds = [kind for layer in generators.layers(env) for kind in type(layer).__mro__]
    for module in {kind.__module__ for kind in kinds} - {__name__, "builtins"}:
        try:
            source = inspect.getsource(sys.modules[module])
        except (OSError, TypeError):  # a notebook's
            return True
        if any(form in source for form in (f'"{key}"', f"'{key}'", f"{key}=")):
            return True
    return False
