"""What play has shown of each map: its positions, numbered as they are found, and the moves seen.

A state is a small square and a heading. A cell is a larger square, and has a value head.
"""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Record, compiled, compiled_if_possible, part, size
from rlbench.core.loop import QFunction, fit
from rlbench.core.random import below
from rlbench.core.rules import is_over
from rlbench.core.state import Batch, Block, EnvBatch, State, new_batch
from rlbench.envs.atari.objects import COLUMNS, HEADING, MAP, MAPS, PLAYER_ROW, PLAYING, SIDE, X, Y

CELLS, STATES, ACTIONS = 512, 9216, 4
NOVELTY = CELLS - 1
"""The head that values untried actions, in place of a cell."""

_STATE_PIXELS, _CELL_PIXELS = 2, 4
_FURTHEST = 12  # pixels from a known position, for a ghost leaving its pen or a bouncing fruit
_ARRIVALS = 16  # kept for each state and action
_DOWN, _ACROSS = (-1, 0, 1, 0), (0, 1, 0, -1)


@compiled
def field(objects: Array, row: int, column: int) -> int:
    return int(objects[row * COLUMNS + column])


@part
class MazeMap(NamedTuple):
    states: Array  # [map, y, x, heading]; −1 until found
    cells: Array  # [map, y, x]; likewise, and numbered within the map
    cell_of: Array  # [state]
    found: Array  # the cells of each map, then the states of all
    tries: Array  # [state, action]
    arrivals: Array  # [state, action, a ring of the latest next states]

    @classmethod
    def blank(cls) -> "MazeMap":
        fine, coarse = SIDE // _STATE_PIXELS + 1, SIDE // _CELL_PIXELS
        return cls(
            np.full((MAPS, fine, fine, 4), -1, np.int16),
            np.full((MAPS, coarse, coarse), -1, np.int16),
            np.zeros(STATES, np.int16),
            np.zeros(MAPS + 1, np.int64),
            np.zeros((STATES, ACTIONS), np.int64),
            np.zeros((STATES, ACTIONS, _ARRIVALS), np.int16),
        )

    @compiled
    def enter(self, objects: Array) -> int:
        """The player's state, numbered now if it is new. −1 in a pause, or with no room left."""
        maze, heading = field(objects, 0, MAP), field(objects, PLAYER_ROW, HEADING)
        x, y = field(objects, PLAYER_ROW, X), field(objects, PLAYER_ROW, Y)
        if not field(objects, 0, PLAYING) or max(x, y) >= SIDE:
            return -1
        headings = self.states[maze, (y + 1) // _STATE_PIXELS, (x + 1) // _STATE_PIXELS]
        if headings[heading] < 0 and self.found[MAPS] < STATES and self.found[maze] < NOVELTY:
            line, column = self.cells[maze, y // _CELL_PIXELS], x // _CELL_PIXELS
            if line[column] < 0:
                line[column] = self.found[maze]
                self.found[maze] += 1
            headings[heading], self.cell_of[self.found[MAPS]] = self.found[MAPS], line[column]
            self.found[MAPS] += 1
        return headings[heading]

    @compiled
    def locate(self, objects: Array, row: int) -> int:
        """The known state nearest to an object along its line of travel, or −1."""
        maze, heading = field(objects, 0, MAP), field(objects, row, HEADING)
        for attempt in range(_FURTHEST + 1):
            ahead = attempt + 1 if attempt % 2 else -attempt  # 0, 2, −2, 4, ...
            x = field(objects, row, X) + ahead * _ACROSS[heading]
            y = field(objects, row, Y) + ahead * _DOWN[heading]
            if 0 <= min(x, y) and max(x, y) < SIDE:
                headings = self.states[maze, (y + 1) // _STATE_PIXELS, (x + 1) // _STATE_PIXELS]
                for turn in range(4):
                    if headings[(heading + turn) % 4] >= 0:
                        return headings[(heading + turn) % 4]
        return -1

    @compiled
    def cell_under(self, objects: Array, row: int) -> int:
        x, y = field(objects, row, X) // _CELL_PIXELS, field(objects, row, Y) // _CELL_PIXELS
        return self.cells[field(objects, 0, MAP), y, x]


@part
class Moves(NamedTuple):
    """A memory of where each action has led. Its observations are states' numbers.

    It replays evenly over states and actions, so a map that is seldom reached learns as quickly
    as the first.
    """

    maze_map: MazeMap
    batch: Batch
    observations: Array
    next_observations: Array

    @classmethod
    def of(cls, maze_map: MazeMap, envs: EnvBatch, batch_size: int) -> "Moves":
        states, next_states = np.zeros((2, 1, batch_size, 1), envs.observations.dtype)
        return cls(maze_map, new_batch(envs, batch_size), states, next_states)

    @compiled
    def add(self, block: Block) -> None:
        envs, maze_map = block.envs, self.maze_map
        for e in range(size(envs.shape.copies)):
            timestep = envs.timesteps[0, e]
            state = maze_map.enter(envs.observations[0, e])
            arrival = maze_map.enter(envs.next_observations[0, e])
            if state >= 0 and arrival >= 0 and not is_over(timestep.ending):
                tries = maze_map.tries[state, timestep.action]
                maze_map.arrivals[state, timestep.action, tries % _ARRIVALS] = arrival
                maze_map.tries[state, timestep.action] = tries + 1

    @compiled
    def sample(self, block: Block) -> None:
        trial = block.trials[0]
        for i in range(size(self.batch.size)):
            self.describe(trial, i, below(trial, self.maze_map.found[MAPS]), below(trial, ACTIONS))

    @compiled
    def describe(self, trial: Record, i: int, state: int, action: int) -> None:
        """An action that is yet to be tried has no weight."""
        sample, known = self.batch.samples[0, i], min(self.maze_map.tries[state, action], _ARRIVALS)
        sample.action, sample.discount, sample.weight = action, trial.gamma, known > 0
        self.observations[0, i, 0] = state
        self.next_observations[0, i, 0] = self.maze_map.arrivals[state, action, below(trial, known)]

    @compiled_if_possible
    def update(self, block: Block, q: QFunction) -> None:
        fit(block, q, self.observations, self.batch)

    def state(self) -> State:
        """The Q-function saves the map."""
        return {}

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        pass
