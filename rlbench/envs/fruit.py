"""Fruit collection (van Seijen et al., 2017): an open grid with fruit on some of its fixed sites.

It is a maze whose bonus tiles are the sites, and those without fruit start as collected.
"""

import functools
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from rlbench.core.jit import Array, Record, compiled, part
from rlbench.core.state import SUCCEEDED
from rlbench.envs.base import Env
from rlbench.envs.finite import Model
from rlbench.envs.grid import BONUS, FLOOR, MOVES, START
from rlbench.envs.maze import model as maze
from rlbench.envs.painting import paint_maze
from rlbench.envs.spaces import Space
from rlbench.envs.task import Task
from rlbench.sections import Count, Whole

OBSERVATIONS = ("sites", "state", "features")
SITES, STATE, FEATURES = range(len(OBSERVATIONS))


def orchard(size: int, sites: int, seed: int) -> Array:
    plan = np.full((size, size), FLOOR, np.int8)
    plan.flat[np.random.default_rng(seed).choice(plan.size, sites, replace=False)] = BONUS
    return plan


class Fruit(Env):
    name: Literal["fruit"]
    size: Annotated[int, Field(ge=2, le=64)]
    sites: Annotated[int, Field(ge=1, le=12)]
    fruits: Annotated[int, Field(ge=1, le=12)]
    seed: Whole
    observation: Literal["sites", "state", "features"]
    max_steps: Count

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.fruits <= self.sites < self.size**2:
            raise ValueError("each fruit needs a site, and the player a cell that isn't one")
        return self

    def task(self) -> Task:
        plan = orchard(self.size, self.sites, self.seed)
        game = FruitGame.of(plan, self.fruits, self.observation)
        return Task.simulated(
            game,
            game.space(),
            len(MOVES),
            self.max_steps,
            model=game.model if game.sight == STATE else None,
            threshold=self.fruits,
            components=self.sites,
            shortest=shortest_tour(plan, self.fruits),
            paint=functools.partial(paint_maze, plan),
        )


@part
class FruitGame(NamedTuple):
    model: Model
    cells: int
    sites: int
    sight: int

    @classmethod
    def of(cls, plan: Array, fruits: int, observation: str) -> "FruitGame":
        """An episode starts on any cell that isn't a site, and ends with the last fruit."""
        sites, is_free = int((plan == BONUS).sum()), plan.ravel() != BONUS
        rewards = maze.Rewards(step=0, wall=0, goal=0, hole=0, bonus=1)
        outcomes = maze.build(np.where(plan == BONUS, BONUS, START), rewards).outcomes
        outcomes["ending"][outcomes["state"] // plan.size == 2**sites - 1] = SUCCEEDED
        is_start = np.bitwise_count(np.arange(2**sites)) == sites - fruits
        model = Model.of(outcomes, np.outer(is_start, is_free).ravel())
        return cls(model, plan.size, sites, OBSERVATIONS.index(observation))

    def space(self) -> Space:
        if self.sight == SITES:
            return spaces.MultiDiscrete([2 * self.cells] * self.sites)
        if self.sight == STATE:
            return spaces.Discrete(len(self.model.outcomes))
        return spaces.Box(0, 1, (self.cells + self.sites,))

    def blank_state(self) -> Array:
        return np.zeros(1 + self.sites, np.uint32)

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        self.model.start(timestep, state, observation)
        self.show(state[0], observation)

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        before = state[0] // self.cells
        self.model.move(timestep, state, observation)
        picked = (state[0] // self.cells) ^ before
        for site in range(self.sites):
            state[1 + site] = picked >> site & 1
        self.show(state[0], observation)

    @compiled
    def show(self, number: int, observation: Array) -> None:
        """The model has shown the state's number already."""
        collected, cell = divmod(number, self.cells)
        if self.sight == SITES:
            for site in range(self.sites):
                observation[site] = cell + self.cells * (1 - (collected >> site & 1))
        elif self.sight == FEATURES:
            for i in range(self.cells):
                observation[i] = i == cell
            for site in range(self.sites):
                observation[self.cells + site] = 1 - (collected >> site & 1)


def shortest_tour(plan: Array, fruits: int) -> float:
    """The mean over all starts, by the recursion of Held and Karp (1962)."""
    cells, sites = np.argwhere(plan != BONUS), np.argwhere(plan == BONUS)
    apart = np.abs(np.concatenate([sites, cells])[:, None] - sites).sum(axis=2)
    steps = np.zeros((2 ** len(sites), len(apart)))  # by fruit left, then site or free cell
    for left in range(1, len(steps)):
        firsts = np.flatnonzero(left >> np.arange(len(sites)) & 1)
        steps[left] = (apart[:, firsts] + steps[left ^ (1 << firsts), firsts]).min(axis=1)
    return float(steps[np.bitwise_count(np.arange(len(steps))) == fruits, len(sites) :].mean())
