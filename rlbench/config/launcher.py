"""Reads `hydra/launcher=submitit_*`. Its jobs are blocks of trials, so we send them ourselves."""

from collections.abc import Mapping
from typing import Any

from rlbench.config.schema import Launcher, Section
from rlbench.config.validation import checked


class _Hydra(Section):
    launcher: Launcher


class _Root(Section):
    hydra: _Hydra


def is_for_launcher(line: str) -> bool:
    return line.lstrip("+~").startswith(("hydra/launcher", "hydra.launcher"))


def read_launcher(node: Mapping[str, Any]) -> Launcher:
    return checked(_Root, {"hydra": {"launcher": node}}).hydra.launcher
