"""Atari games from pixels, on ALE's vector environment."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ale_py
import ale_py.roms
import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv

from rlbench.core.jit import Array, Foreign
from rlbench.core.state import FAILED, LIFE_LOST, RUNNING, SUCCEEDED, TRUNCATED, EnvBatch
from rlbench.envs.task import Use

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def is_playable(rom: str) -> bool:
    """ALE ships a few two-player games, and ends the process if asked to load one."""
    return bool(ale_py.ALEInterface.isSupportedROM(Path(str(ale_py.roms.get_rom_path(rom)))))


@dataclass(frozen=True)
class Game:
    rom: str
    frame_size: tuple[int, int]
    frame_stack: int
    frame_skip: int
    sticky_actions: float
    noop_max: int
    fire_at_start: bool
    life_ends_episode: bool
    max_steps: int

    def has_fire(self) -> bool:
        return ale_py.Action.FIRE in self.open(1).ale.get_action_set()

    def open(self, copies: int, threads: int = 1, **changes: Any) -> AtariVectorEnv:
        options: dict[str, Any] = {
            "img_height": self.frame_size[0],
            "img_width": self.frame_size[1],
            "frameskip": self.frame_skip,
            "maxpool": self.frame_skip > 1,
            "repeat_action_probability": self.sticky_actions,
            "noop_max": self.noop_max,
            "use_fire_reset": self.fire_at_start,
            "max_num_frames_per_episode": self.max_steps * self.frame_skip,
            "stack_num": 1,  # ALE pads a new stack with black; replay repeats the first frame
            "reward_clipping": False,
            "autoreset_mode": "SameStep",
        }
        return AtariVectorEnv(self.rom, copies, num_threads=threads, **options | changes)


class AtariVector(Foreign):
    def __init__(self, game: Game, envs: EnvBatch, use: Use) -> None:
        """With a thread to spare, the emulators run while the agent learns."""
        trials, copies = envs.timesteps.shape
        self.overlap = use.spare_threads >= trials
        is_beside = self.overlap and not use.evaluating  # or else the agent's threads are idle
        threads = min(copies, max(use.spare_threads // trials, 1 if is_beside else use.threads))
        self.emulators = [game.open(copies, threads) for _ in range(trials)]
        self.life_ending = LIFE_LOST if game.life_ends_episode or use.evaluating else RUNNING
        self.lives = np.zeros((trials, copies), np.int64)
        self.pending: dict[int, Any] = {}

    def reset(self, envs: EnvBatch) -> None:
        for t in np.flatnonzero(envs.timesteps["active"].any(axis=1)).tolist():
            self._start(envs, t)

    def _start(self, envs: EnvBatch, t: int) -> None:
        seeds = (envs.timesteps["rng"][t] >> np.uint64(33)).astype(np.int64)
        frames, info = self.emulators[t].reset(seed=seeds)
        _fill(envs.observations[t], frames)
        self.lives[t] = info["lives"]

    def step(self, envs: EnvBatch) -> None:
        for t in np.flatnonzero(envs.timesteps["active"].any(axis=1)).tolist():
            self.emulators[t].send(envs.timesteps["action"][t].astype(np.int64))
            self.pending[t] = None if self.overlap else self.emulators[t].recv()

    def lags(self) -> bool:
        return True

    def wait(self, envs: EnvBatch) -> None:
        while self.pending:
            t, ready = self.pending.popitem()
            frames, rewards, ended, cut, info = ready or self.emulators[t].recv()
            timesteps, over = envs.timesteps[t], ended | cut
            newest, width = frames.reshape(len(timesteps), -1), frames[0].size
            envs.next_observations[t, :, :-width] = envs.observations[t, :, width:]
            envs.next_observations[t, :, -width:] = newest
            if over.any():
                envs.next_observations[t, over, -width:] = info["final_obs"][over].reshape(
                    -1, width
                )
                _fill(envs.first_observations[t], frames)
            going_on = np.where(info["lives"] < self.lives[t], self.life_ending, RUNNING)
            # A game that ends with lives to spare, or has none, was won or ran out of time.
            final = np.where(self.lives[t] == 1, FAILED, SUCCEEDED)
            timesteps["ending"] = np.where(ended, final, np.where(cut, TRUNCATED, going_on))
            timesteps["reward"], self.lives[t] = rewards, info["lives"]
            timesteps["episode_step"] += 1

    def close(self) -> None:
        self.emulators.clear()

    def save(self, places: Array) -> dict[str, Array]:
        return {}

    def restore(self, envs: EnvBatch, t: int, saved: dict[str, Array]) -> bool:
        """ALE's vector environment can't save its state, so new games begin."""
        timesteps = envs.timesteps[t]
        timesteps["rng"] = [
            np.random.SeedSequence(int(s)).generate_state(1, np.uint64)[0] for s in timesteps["rng"]
        ]
        timesteps[["episode_step", "score", "shaped_score"]] = 0
        self._start(envs, t)
        return False


class AtariRenderer(gymnasium.Env[Array, int]):
    """One game for a video. A second emulator, given the same seed and actions, shows colour."""

    def __init__(self, game: Game) -> None:
        self.metadata = {"render_fps": 60 / game.frame_skip}
        self.game, self.grey = game, game.open(1)
        self.colour = game.open(1, grayscale=False, img_height=210, img_width=160)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        self.picture = self.colour.reset(seed=seed)[0]
        self.stack = self.grey.reset(seed=seed)[0][0].repeat(self.game.frame_stack, axis=0)
        return self.stack, {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        frames, rewards, ended, cut, _ = self.grey.step(np.array([action]))
        picture, *_, info = self.colour.step(np.array([action]))
        self.picture = info["final_obs"] if ended[0] or cut[0] else picture
        self.stack = np.concatenate([self.stack[1:], frames[0]])
        return self.stack, float(rewards[0]), bool(ended[0]), bool(cut[0]), {}

    def render(self) -> Any:
        return enlarged(self.picture[0, 0])


def enlarged(screen: Array) -> Array:
    return screen.repeat(2, axis=1).repeat(2, axis=0)


def _fill(stacks: Array, frames: Array) -> None:
    stacks.reshape(len(frames), -1, frames[0].size)[:] = frames.reshape(len(frames), 1, -1)
