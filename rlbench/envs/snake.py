"""Snake on a square board. Eating pays 1; nothing else pays.

The state is a few counters, then for each cell the time at which the head last entered it. A cell
is part of the body while that was less than `length` steps ago, so moving changes one cell.
"""

import functools
from typing import Annotated, Literal, NamedTuple

import numpy as np
from gymnasium import spaces
from pydantic import Field

from rlbench.core.jit import Array, Record, compiled, part
from rlbench.core.random import below, uniform
from rlbench.core.state import FAILED, NEVER, RUNNING, SUCCEEDED, TRUNCATED
from rlbench.envs.base import Env
from rlbench.envs.grid import FLOOR, HOLE, MOVES
from rlbench.envs.painting import AGENT, BODY, PALETTE, paint_cells
from rlbench.envs.spaces import Space
from rlbench.envs.task import Task
from rlbench.sections import Count, Share

OBSERVATIONS = ("rays", "compact", "board")
RAYS, COMPACT, BOARD = range(len(OBSERVATIONS))
ROW, COLUMN, HEADING, LENGTH, FOOD_ROW, FOOD_COLUMN, HUNGER, TIME, CELLS = range(9)

_RAYS = ((-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1))
_COMPACT_SHAPE = (4, 3, 3, 16)  # heading; the food's side, down and across; a danger bit per move
_RIGHT = 1


class Snake(Env):
    name: Literal["snake"]
    size: Annotated[int, Field(ge=2, le=256)]
    observation: Literal["rays", "compact", "board"]
    starvation: Count | None
    slip: Share

    def task(self) -> Task:
        starvation = self.starvation or 2 * self.size**2
        game = SnakeGame(self.size, OBSERVATIONS.index(self.observation), starvation, self.slip)
        return Task.simulated(
            game,
            game.space(),
            len(MOVES),
            min(starvation * self.size**2, NEVER),
            paint=functools.partial(_paint, self.size),
            can_fail=True,
            has_approach=True,
            greedy_table=greedy_player if game.sight == COMPACT else None,
        )


@part
class SnakeGame(NamedTuple):
    size: int
    sight: int
    starvation: int
    slip: float

    def space(self) -> Space:
        if self.sight == COMPACT:
            return spaces.Discrete(np.prod(_COMPACT_SHAPE))
        return spaces.Box(0, 1, (28,) if self.sight == RAYS else (4, self.size, self.size))

    def blank_state(self) -> Array:
        return np.zeros(CELLS + self.size**2, np.int64)

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        for i in range(len(state)):
            state[i] = 0
        length = min(3, self.size)
        row, column = self.size // 2, max(self.size // 2, length - 1)
        state[ROW], state[COLUMN], state[HEADING] = row, column, _RIGHT
        state[LENGTH] = state[TIME] = length
        for back in range(length):
            state[CELLS + row * self.size + column - back] = length - back
        self.drop_food(timestep, state)
        self.observe(state, observation)

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        heading = np.int64(timestep.action)
        if self.slip > 0 and uniform(timestep) < self.slip:
            heading = (heading + 1 + 2 * below(timestep, 2)) % 4
        if heading == (state[HEADING] + 2) % 4:  # it can't turn back on itself
            heading = state[HEADING]
        row, column = state[ROW] + MOVES[heading][0], state[COLUMN] + MOVES[heading][1]
        timestep.reward = timestep.approach = 0.0
        if self.is_deadly(state, row, column):
            timestep.ending = FAILED
        else:
            distance = _to_food(state, row, column)
            timestep.approach = _to_food(state, state[ROW], state[COLUMN]) - distance
            state[ROW], state[COLUMN], state[HEADING] = row, column, heading
            state[TIME] += 1
            state[HUNGER] += 1
            state[CELLS + row * self.size + column] = state[TIME]
            if distance == 0:
                timestep.reward, state[HUNGER] = 1.0, 0
                state[LENGTH] += 1
                self.drop_food(timestep, state)
            # The snake can't see its hunger, so starving cuts the episode short like a time limit.
            timestep.ending = TRUNCATED if state[HUNGER] >= self.starvation else RUNNING
            if state[LENGTH] == self.size**2:
                timestep.ending = SUCCEEDED
        self.observe(state, observation)

    @compiled
    def steps_to_clear(self, state: Array, cell: int) -> int:
        """The length at the head, 1 at the tail, and 0 off the body."""
        return max(0, state[CELLS + cell] - state[TIME] + state[LENGTH])

    @compiled
    def is_inside(self, row: int, column: int) -> bool:
        return 0 <= row < self.size and 0 <= column < self.size

    @compiled
    def is_deadly(self, state: Array, row: int, column: int) -> bool:
        """The tail's cell is safe: it moves on as the head arrives."""
        return (
            not self.is_inside(row, column)
            or self.steps_to_clear(state, row * self.size + column) > 1
        )

    @compiled
    def drop_food(self, timestep: Record, state: Array) -> None:
        skip = below(timestep, self.size**2 - state[LENGTH])
        for cell in range(self.size**2):
            if self.steps_to_clear(state, cell) == 0:
                if skip == 0:
                    state[FOOD_ROW], state[FOOD_COLUMN] = divmod(cell, self.size)
                    return
                skip -= 1

    @compiled
    def observe(self, state: Array, observation: Array) -> None:
        if self.sight == RAYS:
            self.look_along_rays(state, observation)
        elif self.sight == BOARD:
            self.look_at_board(state, observation)
        else:
            down = _side(state[FOOD_ROW], state[ROW])
            across = _side(state[FOOD_COLUMN], state[COLUMN])
            dangers = 0
            for way in range(4):
                row, column = state[ROW] + MOVES[way][0], state[COLUMN] + MOVES[way][1]
                dangers |= self.is_deadly(state, row, column) << way
            observation[0] = ((state[HEADING] * 3 + down) * 3 + across) * 16 + dangers

    @compiled
    def look_along_rays(self, state: Array, observation: Array) -> None:
        """For each ray: 1 / distance to the wall, the same for the body, and food or none."""
        row, column, last = state[ROW], state[COLUMN], self.size - 1
        food_down, food_across = state[FOOD_ROW] - row, state[FOOD_COLUMN] - column
        food, head = max(abs(food_down), abs(food_across), 1), row * self.size + column
        for ray in range(8):
            down, across = _RAYS[ray]
            room, body = min(_room(row, down, last), _room(column, across, last)), np.float32(0)
            for distance in range(1, min(room + 1, state[LENGTH])):
                if self.steps_to_clear(state, head + distance * (down * self.size + across)) > 0:
                    body = np.float32(1) / np.float32(distance)
                    break
            observation[3 * ray] = np.float32(1) / np.float32(room + 1)
            observation[3 * ray + 1] = body
            observation[3 * ray + 2] = (food_down == food * down) & (food_across == food * across)
        for way in range(4):
            observation[24 + way] = state[HEADING] == way

    @compiled
    def look_at_board(self, state: Array, observation: Array) -> None:
        """Four planes: head, body, how long each cell stays taken, and food."""
        area = self.size**2
        for cell in range(area):
            steps = self.steps_to_clear(state, cell)
            observation[cell], observation[area + cell] = steps == state[LENGTH], steps > 0
            observation[2 * area + cell], observation[3 * area + cell] = steps / area, 0
        observation[3 * area + state[FOOD_ROW] * self.size + state[FOOD_COLUMN]] = (
            state[LENGTH] < area
        )


@compiled
def _to_food(state: Array, row: int, column: int) -> int:
    return abs(state[FOOD_ROW] - row) + abs(state[FOOD_COLUMN] - column)


@compiled
def _room(place: int, step: int, last: int) -> int:
    """How many steps fit before the wall, along one axis."""
    return last - place * (step > 0) if step >= 0 else place


@compiled
def _side(food: int, head: int) -> int:
    """0, 1 or 2, as the food is before the head, level with it, or beyond it."""
    return 1 + (food > head) - (food < head)


def greedy_player() -> Array:
    """A table over compact observations: toward the food if that is safe, else anywhere safe."""
    table = np.zeros((*_COMPACT_SHAPE, len(MOVES)))
    for heading, down, across, dangers in np.ndindex(_COMPACT_SHAPE):
        for way, (rows, columns) in enumerate(MOVES):
            is_safe = not dangers >> way & 1 and way != (heading + 2) % 4
            is_closer = rows * (down - 1) + columns * (across - 1) > 0
            table[heading, down, across, dangers, way] = (
                4 * is_safe + 2 * is_closer + (way == heading)
            )
    return table.reshape(-1, len(MOVES))


def _paint(size: int, state: Array) -> Array:
    """Segments are drawn joined, so that the way the body runs can be seen."""
    ages = (state[TIME] - state[CELLS:]).reshape(size, size)
    body = np.argwhere(ages < state[LENGTH])
    body = body[np.argsort(ages[tuple(body.T)])]
    cells = np.full((size, size), FLOOR)
    cells[state[FOOD_ROW], state[FOOD_COLUMN]] = HOLE
    image = paint_cells(cells)
    scale = len(image) // size
    inset = scale // 6
    for colour, ends in [
        *((BODY, body[i : i + 2]) for i in range(len(body) - 1)),
        (AGENT, body[:1]),
    ]:
        (top, left) = ends.min(0) * scale + inset
        (bottom, right) = (ends.max(0) + 1) * scale - inset
        image[top:bottom, left:right] = PALETTE[colour]
    return image
