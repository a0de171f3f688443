"""Tests a Q-function's greedy policy: exactly where the model is known, else by playing."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from rlbench import planning
from rlbench.core import testing
from rlbench.core.jit import Array
from rlbench.core.loop import QFunction
from rlbench.core.random import Purpose, seeds
from rlbench.core.state import TESTING
from rlbench.envs.task import Task, Use
from rlbench.study.assembly import make_world
from rlbench.study.design import Design

Score = dict[str, float]
Entry = tuple[int, Purpose, int]
"""A trial's seed, the test's purpose, and its number among the trial's tests of that purpose."""


class Tester(Protocol):
    def test(self, q: QFunction, entries: Mapping[int, Entry]) -> dict[int, Score]:
        """Scores the trials at the given places in the block."""

    def close(self) -> None: ...


def make_tester(
    design: Design,
    trials: int,
    episodes: int,
    spare_threads: int = 0,
    poll: Callable[[], None] = lambda: None,
) -> Tester:
    """`poll` is called every so often during a long test, and may raise to abandon it."""
    if design.task.model is not None:
        return _Exact(design, trials)
    return _Played(design, trials, episodes, spare_threads, poll)


def exact_score(task: Task, actions: Array, epsilon: float) -> Score:
    assert task.model is not None
    expected = planning.evaluate(task.model, actions, task.max_steps, epsilon)
    return {
        "return": expected.reward,
        "length": expected.length,
        "longest": expected.longest,
        "truncated": expected.truncated,
        "illegal_moves": expected.illegal_moves,
    } | _efficiency(task, expected.length, expected.truncated)


def _efficiency(task: Task, length: float, truncated: float) -> Score:
    """A tour that was cut short is no short tour."""
    return {"efficiency": (1 - truncated) * task.shortest / length} if task.shortest else {}


class _Exact:
    def __init__(self, design: Design, trials: int) -> None:
        self.task, self.epsilon = design.task, design.config.eval.epsilon
        world = make_world(design.encoding, design.actions, design.heads, trials, 1)
        self.shape, states = world.shape, design.encoding.shape[0]
        self.states = np.tile(
            np.arange(states, dtype=design.encoding.dtype)[:, None], (trials, 1, 1)
        )
        self.values = np.zeros((trials, states, *world.values.shape[2:]), world.values.dtype)

    def test(self, q: QFunction, entries: Mapping[int, Entry]) -> dict[int, Score]:
        q.values(self.shape, self.states, self.states.shape[1], TESTING, self.values)
        return {
            t: exact_score(self.task, self.values[t].sum(axis=2).argmax(axis=1), self.epsilon)
            for t in entries
        }

    def close(self) -> None:
        pass


class _Played:
    def __init__(
        self,
        design: Design,
        trials: int,
        episodes: int,
        spare_threads: int,
        poll: Callable[[], None],
    ) -> None:
        self.task, self.epsilon, self.poll = design.task, design.config.eval.epsilon, poll
        lanes = min(episodes, self.task.test_lanes)
        self.world = make_world(design.encoding, design.actions, design.heads, trials, lanes)
        self.env = self.task.make(self.world, Use(design.encoding, True, spare_threads))
        self.quotas = testing.quotas(episodes, lanes)
        self.games = np.zeros((trials, episodes), testing.GAME)
        self.stride = 1000 if design.releases_the_gil else 1

    def test(self, q: QFunction, entries: Mapping[int, Entry]) -> dict[int, Score]:
        lanes = self.world.lanes
        lanes[...] = 0
        tallies = np.zeros(lanes.shape, testing.TALLY)
        for t, (seed, purpose, number) in entries.items():
            streams = seeds(seed, purpose, 2 * lanes.shape[1], number).reshape(-1, 2)
            lanes["rng"][t], tallies["rng"][t] = streams.T
            lanes["active"][t] = True
            tallies["quota"][t] = self.quotas
            tallies["epsilon"][t] = self.epsilon
        self.env.reset(self.world)
        while not testing.play(self.world, self.env, q, tallies, self.games, self.stride):
            self.poll()
        return {t: self._score(self.games[t]) for t in entries}

    def _score(self, games: Array) -> Score:
        score = {
            "return": games["reward"].mean(),
            "length": games["length"].mean(),
            "longest": games["length"].max(),
            "truncated": games["truncated"].mean(),
            "return_std": games["reward"].std(ddof=len(games) > 1),
        }
        score |= _efficiency(self.task, score["length"], score["truncated"])
        if self.task.has_lives:
            score["return_per_life"] = games["reward"].sum() / games["lives"].sum()
        return {name: float(value) for name, value in score.items()}

    def close(self) -> None:
        self.env.close()
