"""Takes a Gymnasium environment's table `P` for its model, once its `step` has agreed with it."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlbench.core.jit import Array
from rlbench.core.state import RUNNING
from rlbench.envs import generators
from rlbench.envs.actions import Actions
from rlbench.envs.finite import Model, read_table
from rlbench.envs.floor_plan import floor_plan
from rlbench.envs.player import as_number, mask_from
from rlbench.envs.task import Task
from rlbench.envs.twins import has_own_wrappers
from rlbench.importing import cause_of

_FREE_STEPS, _PLACED_STEPS, _RESETS = 1000, 4000, 200
_LONGEST_EPISODE = 10_000
_MOST_PAIRS = 200_000  # of a state and an action
_DEVIATIONS = 5  # chance alone goes this far less than once in a million
_KEPT = ("threshold", "has_own_limit", "is_endless", "has_rate", "notes", "habits")

Outcome = tuple[int, float, bool]


class _Unfit(Exception):
    """Says why the table can't stand for the environment."""


def with_model(task: Task, env: gymnasium.Env[Any, Any], setting: str) -> Task:
    """The same task if there is no table. If there is an unfit one, it gains a note."""
    sides = task.observations, env.action_space
    is_numbered = all(isinstance(side, spaces.Discrete) and side.start == 0 for side in sides)
    if not (is_numbered and task.habits.has_table):
        return task
    try:
        with generators.seeded_globals(0):
            check = _Check(task, env)
            model = check.run()
    except _Unfit as reason:
        note = f"{setting} runs in Python and has no exact returns, since {reason}."
        return replace(task, notes=(*task.notes, note))
    inner = env.unwrapped
    shape = (
        np.shape(getattr(inner, "desc", ()))
        if hasattr(inner, "desc")
        else getattr(inner, "shape", ())
    )
    facts = {name: getattr(task, name) for name in _KEPT} | floor_plan(model, shape)
    return Task.finite(model, task.max_steps, check.masks if task.is_masked else None, **facts)


class _Check:
    def __init__(self, task: Task, env: gymnasium.Env[Any, Any]) -> None:
        self.task, self.env, self.inner = task, env, env.unwrapped
        self.size = int(task.observations.n), int(task.actions.n)  # type: ignore[attr-defined]
        if has_own_wrappers(env):
            raise _Unfit("its wrappers may change what its table P says")
        if math.prod(self.size) > _MOST_PAIRS:
            raise _Unfit("its table P is too large to check. env=mdp takes any size")
        try:
            self.outcomes = read_table(self.inner.P, *self.size, task.habits.ending)  # type: ignore[attr-defined]
        except (LookupError, TypeError, ValueError, OverflowError):
            raise _Unfit("P[state][action] isn't always a list of outcomes") from None
        self.masks = np.full(self.size, not task.is_masked)
        self.seen: dict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)
        self._actions, self._generators = Actions(env.action_space), generators.OwnGenerators(env)
        self._episodes = 0

    def run(self) -> Model:
        starts = self._starts()
        holders = self._play_freely()
        live = self._reachable(starts)
        self._try_every_pair(live, holders)
        self._outlast(live[0], holders)
        self._compare()
        return Model.of(self.outcomes, starts)

    def _reset(self) -> int:
        self._episodes += 1
        self._generators.seed(self.task.habits.generators, self._episodes)
        return self._arrive(*self.env.reset(seed=self._episodes))

    def _arrive(self, observation: Any, info: Any, is_over: bool = False) -> int:
        state = int(as_number(observation, "an observation"))
        mask = mask_from(self.task.habits.mask, self.env, observation, info)
        if mask is not None and not is_over:
            allowed = self._actions.allowed(mask)
            if self.masks[state].any() and (self.masks[state] != allowed).any():
                raise _Unfit(f"its action mask in state {state} isn't always the same")
            self.masks[state] = allowed
        return state

    def _step(self, state: int, action: int) -> tuple[int, bool]:
        try:
            observation, reward, ended, cut, info = self.inner.step(action)
        except Exception as error:  # it may well object to being put in a state
            raise _Unfit(f"its table P couldn't be checked ({cause_of(error)})") from error
        if cut and not ended:
            raise _Unfit("its step cuts episodes short, which its table P can't say")
        after = self._arrive(observation, info, bool(ended))
        self.seen[state, action][after, as_number(reward, "the reward"), bool(ended)] += 1
        return after, bool(ended)

    def _starts(self) -> Array:
        counts = np.bincount([self._reset() for _ in range(_RESETS)], minlength=self.size[0])
        given = getattr(self.inner, "initial_state_distrib", getattr(self.inner, "isd", None))
        if given is None and np.count_nonzero(counts) > 1:
            raise _Unfit(
                "it has several starts, and no initial_state_distrib to go with its table P"
            )
        chances = counts / _RESETS if given is None else np.ravel(given) / np.sum(given)
        if len(chances) != len(counts) or _is_unlikely(counts, _RESETS * chances, chances):
            raise _Unfit("its reset doesn't start where initial_state_distrib says")
        return chances

    def _play_freely(self) -> set[str]:
        """Returns the attributes that always held the state."""
        holders, rng, is_over = set(vars(self.inner)), np.random.default_rng(0), True
        for _ in range(_FREE_STEPS):
            if is_over:
                state, steps = self._reset(), 0
            allowed, steps = np.flatnonzero(self.masks[state]), steps + 1
            state, ended = self._step(state, int(allowed[rng.integers(len(allowed))]))
            is_over, held = ended or steps == self.task.max_steps, vars(self.inner)
            holders = {
                n for n in holders if isinstance(held.get(n), int | np.integer) and held[n] == state
            }
        return holders

    def _reachable(self, starts: Array) -> list[int]:
        goes_on = (self.outcomes["ending"] == RUNNING) & (self.outcomes["probability"] > 0)
        found = np.flatnonzero(starts).tolist()
        known = set(found)
        for state in found:
            new = set(self.outcomes["state"][state][goes_on[state]].tolist()) - known
            if max(new, default=0) >= self.size[0]:
                raise _Unfit(f"P[{state}] leads to a state outside its space")
            known |= new
            found += sorted(new)
        return found

    def _try_every_pair(self, live: list[int], holders: set[str]) -> None:
        """Puts the environment in each state. A state's mask is known once it is reached."""
        steps, tried, is_over = 0, -1, True
        while holders and (steps < _PLACED_STEPS or tried < len(self.seen)):
            tried = len(self.seen)
            for state in live:
                for action in np.flatnonzero(self.masks[state]).tolist():
                    if is_over or steps % 16 == 0:  # what it keeps besides the state may matter
                        self._reset()
                    for name in holders:
                        setattr(self.inner, name, state)
                    is_over, steps = self._step(state, action)[1], steps + 1
        for state in live:
            allowed = np.flatnonzero(self.masks[state]).tolist()
            if not allowed or any((state, action) not in self.seen for action in allowed):
                raise _Unfit(f"state {state} of its table P couldn't be tried")

    def _outlast(self, start: int, holders: set[str]) -> None:
        """Keeps one episode going, since its step may be counting toward a limit of its own."""
        risks = (self.outcomes["probability"] * (self.outcomes["ending"] != RUNNING)).sum(axis=2)
        safest, state = np.where(self.masks, risks, np.inf).argmin(axis=1).tolist(), self._reset()
        for _ in range(min(self.task.max_steps - 1, _LONGEST_EPISODE)):
            state, ended = self._step(state, safest[state])
            if ended and not holders:
                break
            for name in holders if ended else ():
                setattr(self.inner, name, state := start)

    def _compare(self) -> None:
        """Each row on its own, and then all rows' first outcomes together, and so on."""
        pooled = np.zeros((3, self.outcomes.shape[2]))
        for (state, action), counts in self.seen.items():
            listed: dict[Outcome, float] = defaultdict(float)
            for chance, reward, after, ending, *_ in self.outcomes[state, action].tolist():
                listed[after, reward, ending != RUNNING] += chance
            where = f"P[{state}][{action}]"
            if not math.isclose(sum(listed.values()), 1, abs_tol=1e-5):
                raise _Unfit(f"the chances in {where} sum to {sum(listed.values()):g}")
            for after, reward, ended in (each for each in counts if not listed.get(each)):
                ending = " and ended" * ended
                raise _Unfit(
                    f"its step went to {after}, paid {reward:g}{ending}, and {where} can't"
                )
            chances, total = np.array(list(listed.values())), counts.total()
            found = np.array([counts[each] for each in listed])
            if len(listed) > 1 and _is_unlikely(found, total * chances, chances):
                raise _Unfit(f"its step doesn't follow the chances in {where}")
            pooled[:, : len(found)] += found, total * chances, total * chances * (1 - chances)
        if (abs(pooled[0] - pooled[1]) > _DEVIATIONS * np.sqrt(pooled[2].clip(0)) + 3).any():
            raise _Unfit("its step doesn't follow the chances in its table P")


def _is_unlikely(counts: Array, expected: Array, chances: Array) -> bool:
    """The few spare counts are for rare outcomes, whose tails are longer than a normal one's."""
    deviations = np.sqrt((expected * (1 - chances)).clip(0))
    return bool((abs(counts - expected) > _DEVIATIONS * deviations + 5 * (chances > 0)).any())
