"""Atari games, from pixels or, for MsPacman, as objects. ALE is imported only when one is used."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import Field

from rlbench.core.state import NEVER, EnvBatch
from rlbench.envs.base import Env
from rlbench.envs.gym_adapter import GymVector
from rlbench.envs.player import Habits
from rlbench.envs.task import Task, Use, VectorEnv
from rlbench.errors import UserError, suggest
from rlbench.sections import Count, Idle, Share, Whole

if TYPE_CHECKING:
    from rlbench.envs.atari.emulator import Game
    from rlbench.trial.spec import TrialSpec


class Atari(Env):
    name: Literal["atari"]
    game: str
    frame_size: tuple[Count, Count]
    frame_stack: Annotated[int, Field(ge=1, le=64)]
    frame_skip: Count
    sticky_actions: Share
    noop_max: Whole
    life_ends_episode: bool
    max_steps: Annotated[int, Field(ge=1, le=10_000_000)]
    observation: Literal["pixels", "objects"] = "pixels"
    fire_at_start: bool = True

    @property
    def label(self) -> str:
        return self.game

    @property
    def sees(self) -> str | None:
        return "objects" if self.observation == "objects" else None

    def task(self) -> Task:
        return self._as_objects() if self.sees else self._as_pixels()

    def stage(self) -> gymnasium.Env[Any, Any]:
        from rlbench.envs.atari.emulator import AtariRenderer
        from rlbench.envs.atari.pacman import Pacman

        game = self.cartridge()
        return Pacman(game, "rgb_array") if self.sees else AtariRenderer(game)

    def idle(self) -> Iterator[Idle]:
        if self.sees:
            keys = "env.frame_size env.frame_stack env.life_ends_episode"
            yield Idle(keys, "the agent sees objects, not frames", "env.observation")

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        if not (self.life_ends_episode or spec.task.can_fail):
            yield Idle("env.life_ends_episode", "this game has no lives", "env.game")
        if self.fire_at_start and not self.cartridge().has_fire():
            yield Idle("env.fire_at_start", "this game has no FIRE button", "env.game")

    def cartridge(self) -> "Game":
        from ale_py import roms

        from rlbench.envs.atari.emulator import Game, is_playable

        names = {rom.replace("_", ""): rom for rom in roms.get_all_rom_ids()}
        rom = names.get(self.game.lower().replace("_", ""))
        if rom is None:
            raise UserError(
                f"env.game={self.game}: no such game. {suggest(self.game, names.values())}"
            )
        if not is_playable(rom):
            raise UserError(f"env.game={self.game}: ALE has no one-player version of this game.")
        return Game(rom, **self.model_dump(exclude={"name", "game", "observation"}))

    def _as_pixels(self) -> Task:
        from rlbench.envs.atari.emulator import AtariVector

        game = self.cartridge()

        def make(envs: EnvBatch, use: Use) -> VectorEnv:
            return AtariVector(game, envs, use)

        frames = spaces.Box(0, 255, (self.frame_stack, *self.frame_size), np.uint8)
        sample = game.open(1)
        return Task(
            frames,
            cast(Any, sample.single_action_space),
            self.max_steps,
            make,
            has_lives=True,
            can_fail=bool(sample.reset(seed=0)[1]["lives"][0]),
            frame_stack=self.frame_stack,
            eval_copies=10,
        )

    def _as_objects(self) -> Task:
        from rlbench.envs.atari.pacman import ACTIONS, SPACE, Pacman

        game = self.cartridge()
        if game.rom != "ms_pacman":
            raise UserError(f"env.observation=objects can read only MsPacman, not {self.game}.")

        def make(envs: EnvBatch, use: Use) -> VectorEnv:
            return GymVector.of(lambda: Pacman(game), Habits(), NEVER, envs, use, first_seeds=2**63)

        return Task(SPACE, ACTIONS, self.max_steps, make, eval_copies=5)
