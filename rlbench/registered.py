"""The entry points of our Gymnasium environments. Their keywords are the `env.*` config keys."""

import os
from typing import Any

from omegaconf import OmegaConf

from rlbench.config.catalogue import BUILT_IN
from rlbench.config.validation import validate_env
from rlbench.envs.single import SingleEnv
from rlbench.study.tasks import build_task


def _task(name: str, options: dict[str, Any]) -> Any:
    plain = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
    tree: Any = OmegaConf.to_container(
        OmegaConf.merge(OmegaConf.load(BUILT_IN / "env" / f"{name}.yaml"), plain)
    )
    tree.pop("defaults", None)
    return build_task(validate_env(tree))


def maze(render_mode: str | None = None, **options: Any) -> SingleEnv:
    return SingleEnv(_task("maze", options), render_mode)


def snake(render_mode: str | None = None, **options: Any) -> SingleEnv:
    return SingleEnv(_task("snake", options), render_mode)


maze.metadata = snake.metadata = SingleEnv.metadata  # type: ignore[attr-defined]
