"""Joins a user's functions into one, and calls that from the loop.

They exchange everything through a row of floats. The settings are in that row too, so a sweep over
them compiles only once.
"""

import contextlib
import functools
import math
import re
from typing import Any, NamedTuple

import numba
import numpy as np

from rlbench.core import hooks
from rlbench.core.hooks import Hook, Source
from rlbench.core.jit import Array, Record, compiled, compiled_with_caller, part
from rlbench.core.random import skip
from rlbench.core.state import HOOKS, RUNNING
from rlbench.core.user_code import quoted, source_lines
from rlbench.envs.own.problem import Form, Problem
from rlbench.envs.own.rng import DRAWS, new_rng
from rlbench.envs.spaces import Encoding, EnvironmentFault

ENDED, STATE = DRAWS + 1, DRAWS + 2
"""The row goes on with the state, the next state, the entries' sizes, the settings and the mask."""
START = -1  # in place of an action

_COMPARED_STEPS = 200
_DISAGREES = (
    "Compiled, it gave other numbers than in Python. Whole numbers then have 64 bits, and their "
    "powers are whole too: write 2.0**-n, not 2**-n."
)
_TEMPLATE = """
def dynamics(cells, action, seed):
    {settings}
    cells[{DRAWS}] = 0
    rng, ended, reward = Rng(cells, seed), False, 0.0
    if action == {START}:
        first = reset({reset})
        {store_first}
    else:
        after, paid, is_over = step({state}, action, {step})
        ended, reward = bool(is_over), finite(paid)
        {store_after}
    cells[{ENDED}] = ended
    now, count = {now}, 0
    for choice in range(len(cells) - {mask_start}):
        is_allowed = ended or bool({mask})
        cells[{mask_start} + choice], count = is_allowed, count + is_allowed
    if count == 0 and len(cells) > {mask_start}:
        raise EnvironmentFault("mask allows no action, though the episode isn't over")
    return reward
"""


@compiled_with_caller
def finite(value: float) -> float:
    if not math.isfinite(value):
        raise EnvironmentFault("the environment's reward or state isn't a finite number")
    return float(value)


@compiled_with_caller
def whole(value: float, size: float) -> float:
    """A size of 0 sets no limits."""
    if not math.isfinite(value) or value != int(value):
        raise EnvironmentFault(
            "an entry of the state has a fraction, and was taken for a whole number. Unless it "
            "is one of `states`, have reset give it as a float, such as 100.0"
        )
    if size and not 0 <= value < size:
        raise EnvironmentFault("a state is outside the module's `states`")
    return float(value)


class Program(NamedTuple):
    hook: Hook
    blank: Array
    sizes: Array  # of the state's entries, or zeros
    mask_start: int


def program(problem: Problem, form: Form, is_masked: bool) -> Program:
    is_whole, count = form.is_whole, len(form.is_whole)
    sizes = np.zeros(count, np.int64) if problem.states is None else np.ravel(problem.states)
    values = [0.0] * (STATE + 2 * count) + sizes.tolist()
    constants: dict[str, Any] = {}
    settings = {k: _placed(k, v, values, constants) for k, v in problem.settings.items()}

    def keywords(name: str) -> str:
        return ", ".join(
            f"{key}={'rng' if key == 'rng' else f'given_{key}'}" for key in problem.keywords[name]
        )

    def load(first: int) -> str:
        entries = [f"{'int' * bool(w)}(cells[{first + i}])" for i, w in enumerate(is_whole)]
        shapes = {None: "{}", tuple: "({},)", list: "[{}]", np.ndarray: "np.array(({},))"}
        return shapes[form.kind].format(", ".join(entries))

    def store(name: str) -> str:
        entries = [f"{name}[{i}]" for i in range(count)] if form.kind else [name]
        checked = (
            f"whole({entry}, cells[{STATE + 2 * count + i}])" if is_whole[i] else f"finite({entry})"
            for i, entry in enumerate(entries)
        )
        return "; ".join(f"cells[{STATE + count + i}] = {each}" for i, each in enumerate(checked))

    text = _TEMPLATE.format(
        DRAWS=DRAWS,
        ENDED=ENDED,
        START=START,
        reset=keywords("reset"),
        step=keywords("step"),
        settings="; ".join(f"given_{name} = {code}" for name, code in settings.items()),
        now=load(STATE + count),
        mask=f"mask(now, choice, {keywords('mask')})" if is_masked else True,
        state=load(STATE),
        store_first=store("first"),
        store_after=store("after"),
        mask_start=len(values),
    )
    functions = tuple(
        (n, f) for n, f in problem.functions.items() if n in ("reset", "step", "mask")
    )
    hook = _hook(text, functions, _Constants(constants))
    blank = np.array(values + [0.0] * problem.actions * is_masked)
    if hook.is_compiled and not _agrees_with_python(
        hook, blank, count, len(values), problem.actions
    ):
        hook = hook._replace(obstacle=_DISAGREES)
    return Program(hook, blank, sizes.astype(np.int64), len(values))


def _agrees_with_python(
    hook: Hook, blank: Array, count: int, mask_start: int, actions: int
) -> bool:
    """Plays at random with both, on the same random numbers."""
    rows, rng, action = np.array([blank, blank]), np.random.default_rng(0), START
    versions, is_same = (hook.code[0].ctypes, hook.code[1]), True
    pointers = [np.ctypeslib.as_ctypes(row) for row in rows]
    with contextlib.suppress(Exception), hooks.errors_raised():  # its trials will report those
        for seed in rng.integers(2**62, size=_COMPARED_STEPS).tolist():
            paid = [
                f(p, p, len(blank), action, seed) for f, p in zip(versions, pointers, strict=True)
            ]
            ours, pythons = np.c_[paid, rows]
            if not np.isfinite(paid).all() or not np.allclose(ours, pythons, 1e-5, 1e-9):
                is_same = not np.isfinite(paid).all()
                break
            rows[:] = rows[0]
            rows[:, STATE : STATE + count] = rows[0, STATE + count : STATE + 2 * count]
            allowed = np.flatnonzero(rows[0, mask_start:]) if mask_start < len(blank) else actions
            action = START if rows[0, ENDED] else int(rng.choice(allowed))
    return is_same


def _placed(name: str, value: Any, values: list[float], constants: dict[str, Any]) -> str:
    """Adds a setting to the row if it is numbers, or else to the constants. Returns its code."""
    entries = value if isinstance(value, tuple | list) else [value]
    if not entries or not all(isinstance(entry, int | float) for entry in entries):
        constants[f"setting_{name}"] = value
        return f"setting_{name}"
    kind = {"b": "bool", "i": "int"}.get(np.array(entries).dtype.kind, "")
    reads = [f"{kind}(cells[{len(values) + i}])" for i in range(len(entries))]
    values += entries
    return f"({', '.join(reads)},)" if entries is value else reads[0]


class _Constants(dict[str, Any]):
    """Fit to be a cache's key."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)


@functools.lru_cache(64)
def _hook(text: str, functions: tuple[tuple[str, Any], ...], constants: _Constants) -> Hook:
    namespace = {"np": np, "Rng": new_rng, "finite": finite, "whole": whole, "__name__": "dynamics"}
    namespace |= {"EnvironmentFault": EnvironmentFault, **constants, **dict(functions)}
    exec(compile(text, "<dynamics>", "exec"), namespace)
    function: Any = namespace["dynamics"]
    hook = hooks.link(Source(function, _adapt, np.dtype(np.float64)))
    if hook.is_compiled and re.search(
        r"numba_get_(py|np)_random_state", hook.code[0].inspect_llvm()
    ):
        lines = (quoted(*line) for line in source_lines(function))
        place = next((f" at {s}" for s in lines if re.search(r"(?<!rng\.)\b(rand|choice)", s)), ".")
        return hook._replace(obstacle=f"Draw from `rng`, not from a global generator as{place}")
    return hook


forget = _hook.cache_clear


def _adapt(own: Any, guard: Any) -> Any:
    def adapted(cells: Any, _: Any, length: float, action: int, seed: int) -> float:
        return own(numba.carray(cells, (int(length),)), action, seed)

    return adapted


@part
class OwnDynamics(NamedTuple):
    hook: Array  # of one
    blank: Array
    sizes: Array
    mask_start: int
    ending: int
    is_numbered: bool
    is_one_hot: bool

    @classmethod
    def of(cls, made: Program, ending: int, encoding: Encoding) -> "OwnDynamics":
        hook = np.zeros(1, HOOKS)
        hook["dynamics"] = made.hook.address
        is_one_hot = not encoding.is_index and bool(made.sizes.any())
        return cls(hook, *made[1:], ending, encoding.is_index, is_one_hot)

    def blank_state(self) -> Array:
        return self.blank.copy()

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        self.call(timestep, state, observation, START)

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        timestep.reward = self.call(timestep, state, observation, np.int64(timestep.action))
        timestep.ending = self.ending if state[ENDED] else RUNNING

    @compiled
    def call(self, timestep: Record, state: Array, observation: Array, action: Any) -> float:
        reward = hooks.call_dynamics(
            self.hook[0], state, state, len(state), action, np.int64(timestep.rng)
        )
        skip(timestep, int(state[DRAWS]))
        count, masks, number, start = len(self.sizes), len(state) - self.mask_start, 0, 0
        for i in range(len(observation) * self.is_one_hot):
            observation[i] = 0
        for i in range(count):
            state[STATE + i] = entry = state[STATE + count + i]
            if self.is_numbered:
                observation[0] = number = number * self.sizes[i] + int(entry)
            elif self.is_one_hot:
                observation[start + int(entry)], start = 1, start + self.sizes[i]
            else:
                observation[i] = entry
        for i in range(masks):
            observation[len(observation) - masks + i] = state[self.mask_start + i] != 0
        return reward
