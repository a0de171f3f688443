"""The entry points of our Gymnasium environments. Their keywords are the `env.*` config keys."""

import os
from typing import Any

import yaml

from rlbench.config.catalogue import BUILT_IN
from rlbench.config.validation import validate_env
from rlbench.envs.single import SingleEnv
from rlbench.envs.task import Task
from rlbench.study.tasks import build_task


def _task(name: str, options: dict[str, Any]) -> Task:
    tree = yaml.safe_load((BUILT_IN / "env" / f"{name}.yaml").read_bytes())
    tree.pop("defaults", None)
    for key, value in options.items():
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        tree[key] = tree.get(key, {}) | value if isinstance(value, dict) else value
    return build_task(validate_env(tree))


def maze(render_mode: str | None = None, **options: Any) -> SingleEnv:
    return SingleEnv(_task("maze", options), render_mode)


def snake(render_mode: str | None = None, **options: Any) -> SingleEnv:
    return SingleEnv(_task("snake", options), render_mode)


maze.metadata = snake.metadata = SingleEnv.metadata  # type: ignore[attr-defined]
