"""The entry points of our Gymnasium environments. Their keywords are the `env.*` config keys."""

import os
from typing import Any

import gymnasium
import yaml

from rlbench.config.catalogue import BUILT_IN
from rlbench.config.validation import validate_env
from rlbench.envs.single import SingleEnv


def _settings(name: str, options: dict[str, Any]) -> Any:
    tree = yaml.safe_load((BUILT_IN / "env" / f"{name}.yaml").read_bytes())
    tree.pop("defaults", None)
    for key, value in options.items():
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        tree[key] = tree.get(key, {}) | value if isinstance(value, dict) else value
    return validate_env(tree)


def maze(render_mode: str | None = None, **options: Any) -> SingleEnv:
    return SingleEnv(_settings("maze", options).task(), render_mode)


def snake(render_mode: str | None = None, **options: Any) -> SingleEnv:
    return SingleEnv(_settings("snake", options).task(), render_mode)


def fruit(render_mode: str | None = None, **options: Any) -> SingleEnv:
    return SingleEnv(_settings("fruit", options).task(), render_mode)


def pacman(render_mode: str | None = None, **options: Any) -> gymnasium.Env[Any, Any]:
    from rlbench.envs.atari.pacman import Pacman

    env = _settings("atari", {"game": "ms_pacman", "sticky_actions": 0} | options)
    return Pacman(env.cartridge(), render_mode)


maze.metadata = fruit.metadata = pacman.metadata = snake.metadata = SingleEnv.metadata  # type: ignore[attr-defined]
