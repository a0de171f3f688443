"""MsPacman as objects, read from the console's memory and screen. The agent isn't shown walls."""

from typing import Any

import ale_py
import gymnasium
import numpy as np
from ale_py import roms
from gymnasium import spaces

from rlbench.core.jit import Array, compiled, kernel
from rlbench.envs.atari import objects
from rlbench.envs.atari.emulator import Game, enlarged
from rlbench.envs.atari.objects import (
    EDIBLE_GHOST,
    FRUIT,
    GHOST,
    NOTHING,
    PELLET,
    PLAYER,
    POWER_PELLET,
)

# Addresses. Four ghosts, the player and the fruit follow each other in the first three lists.
_STATE, _X, _Y = 1, 6, 12
_MAZE, _PAUSE, _PELLETS, _EDIBLE_TIME, _POWER = 0, 39, 59, 116, 117
_GHOSTS, _PLAYER, _FRUIT = 4, 4, 5
_NO_PAUSE = 255
_EYES = (4, 6)  # the high half of an eaten ghost's state
_FRAMES_A_TICK = 8  # of the edible time

# Each of 14 rows has three bytes of pellets. By column: its x, its byte and its bit.
_ROWS = 14
_COLUMN_X = np.array([*range(18, 83, 8), *range(94, 159, 8)])
_COLUMN_BYTE = np.array([0, 1, 1, 1, 1, 2, 2, 2, 2, 1, 1, 1, 1, 2, 2, 2, 2, 0])
_COLUMN_BIT = np.array([6, 7, 5, 3, 1, 0, 2, 4, 6, 6, 4, 2, 0, 1, 3, 5, 7, 4])
_POWER_PLACES = ((158, 146), (158, 14), (18, 146), (18, 14))  # from bit 2 on

SCREEN_X, SCREEN_Y = -9, 5
"""From an object's place to its middle on the screen."""

_MOVES = (ale_py.Action.UP, ale_py.Action.RIGHT, ale_py.Action.DOWN, ale_py.Action.LEFT)
SHAPE = (1 + 6 + len(_POWER_PLACES) + _ROWS * len(_COLUMN_X), objects.COLUMNS)
SPACE = spaces.Box(0, 255, SHAPE, np.int16)
ACTIONS = spaces.Discrete(len(_MOVES))


@compiled
def _put(out: Array, row: int, kind: int, x: int, y: int, heading: int) -> int:
    """Returns the next free row."""
    if kind == NOTHING:
        return row
    out[row, 0], out[row, 1], out[row, 2], out[row, 3] = kind, x, y, heading
    return row + 1


@kernel
def read(ram: Array, screen: Array, frame_skip: int, out: Array) -> None:
    """Lists the objects at the top of `out`, which must be all zeros."""
    out[0, objects.MAP] = ram[_MAZE] % objects.MAPS
    out[0, objects.PLAYING] = ram[_PAUSE] == _NO_PAUSE
    out[0, objects.STEPS_EDIBLE] = min(255, (ram[_EDIBLE_TIME] & 63) * _FRAMES_A_TICK // frame_skip)
    row = objects.PLAYER_ROW
    row = _put(out, row, PLAYER, ram[_X + _PLAYER], ram[_Y + _PLAYER], ram[_STATE + _PLAYER] & 3)
    for i in range(_GHOSTS):
        state = ram[_STATE + i]
        kind = NOTHING if state >> 4 in _EYES else EDIBLE_GHOST if state & 128 else GHOST
        row = _put(out, row, kind, ram[_X + i], ram[_Y + i], state & 3)
    row = _put(out, row, FRUIT * (ram[_X + _FRUIT] > 0), ram[_X + _FRUIT], ram[_Y + _FRUIT], 0)
    for i, (x, y) in enumerate(_POWER_PLACES):
        row = _put(out, row, POWER_PELLET * (ram[_POWER] >> (2 + i) & 1), x, y, 0)
    wall = screen[1, 0]
    for line in range(_ROWS):
        for column in range(len(_COLUMN_X)):
            there = ram[_PELLETS + 3 * line + _COLUMN_BYTE[column]] >> _COLUMN_BIT[column] & 1
            x, y = _COLUMN_X[column], 2 + 12 * line
            # Memory has a pellet in every wall too.
            in_wall = screen[y + 2, x + SCREEN_X] == wall or screen[y + 8, x + SCREEN_X] == wall
            row = _put(out, row, PELLET if there and not in_wall else NOTHING, x, y, 0)


class Pacman(gymnasium.Env[Array, Any]):
    """One emulator. Actions are up, right, down and left."""

    observation_space, action_space = SPACE, ACTIONS

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        self.game, self.render_mode = game, render_mode
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 60 / game.frame_skip}
        self.ale = ale_py.ALEInterface()
        # ALE's own sticky actions can be reseeded only by loading the game again, which is slow.
        self.ale.setFloat("repeat_action_probability", 0)
        self.ale.setInt("random_seed", 0)
        self.ale.loadROM(str(roms.get_rom_path(game.rom)))
        self._switched_on = self.ale.cloneState(include_rng=True)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.ale.restoreState(self._switched_on)
        self._held, self._age = ale_py.Action.NOOP, 0
        for _ in range(self.np_random.integers(self.game.noop_max + 1)):
            self.ale.act(self._held)
        return self.observe(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward = self.emulate(action)
        self._age += 1
        return self.observe(), reward, self.ale.game_over(), self._age >= self.game.max_steps, {}

    def emulate(self, action: int) -> int:
        reward, sticky = 0, self.game.sticky_actions
        for _ in range(self.game.frame_skip):
            if not sticky or self.np_random.random() >= sticky:
                self._held = _MOVES[action]
            reward += self.ale.act(self._held)
        return reward

    def observe(self) -> Array:
        seen = np.zeros(SHAPE, SPACE.dtype)
        read(self.ale.getRAM(), self.ale.getScreen(), self.game.frame_skip, seen)
        return seen

    def render(self) -> Any:
        return enlarged(self.ale.getScreenRGB())
