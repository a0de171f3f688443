"""Hydra's own settings. We run the jobs ourselves, so each is either honoured here or refused."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlbench.config.composer import Composer
from rlbench.config.origins import Level
from rlbench.config.overrides import Setting, overlap
from rlbench.config.schema import Launcher
from rlbench.config.trees import flatten, show
from rlbench.config.validation import checked
from rlbench.errors import UserError
from rlbench.sections import Section

_FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
_HONOURED = (*_FOLDERS, "hydra.job.name", "hydra.mode", "hydra.launcher", "hydra.sweeper.params")
_ONLY = {  # values that describe what we do
    "hydra/launcher": ("basic", "submitit_local", "submitit_slurm"),
    "hydra/sweeper": ("basic",),
    "hydra/job_logging": ("none", "disabled"),
    "hydra/hydra_logging": ("none", "disabled"),
    "hydra.job.chdir": ("false",),
    "hydra.output_subdir": ("null",),
}
_INSTEAD = {"hydra/sweeper": " For a search, use `rlbench tune`."}


class _Hydra(Section):
    launcher: Launcher


class _Root(Section):
    hydra: _Hydra


def is_for_launcher(line: str) -> bool:
    return line.lstrip("+~").startswith(("hydra/launcher", "hydra.launcher"))


def read_launcher(node: Mapping[str, Any]) -> Launcher:
    return checked(_Root, {"hydra": {"launcher": node}}).hydra.launcher


def check(key: str, value: Any) -> None:
    for leaf, item in flatten({key: value}):
        if leaf in _ONLY and show(item) not in _ONLY[leaf]:
            raise UserError(
                f"{leaf}={show(item)} isn't supported, since rlbench runs its trials itself. "
                f"Choose {' or '.join(_ONLY[leaf])}.{_INSTEAD.get(leaf, '')}"
            )
        is_known = leaf in _ONLY or any(overlap(leaf, known) for known in _HONOURED)
        if leaf.startswith(("hydra.", "hydra/")) and not is_known:
            raise UserError(
                f"{leaf} isn't supported, since rlbench runs its trials itself. "
                f"Of Hydra's settings it takes {', '.join(_HONOURED)}."
            )


def read(
    composer: Composer, settings: Sequence[Setting], is_multirun: bool
) -> tuple[dict[str, Any], str | None]:
    """The config keys that Hydra's settings stand for, and the study's name."""
    origins = composer.compose(settings).origins

    def value(key: str) -> Any:
        return composer.hydra_value(settings, key.removeprefix("hydra."))

    for key in origins:  # files can set them too
        if key.startswith("hydra.") and not any(overlap(key, known) for known in _HONOURED):
            check(key, value(key) if key in _ONLY else None)
    for group, option in value("runtime.choices").items():
        if group in ("hydra/launcher", "hydra/sweeper") and "cluster" not in value("launcher"):
            check(group, option)
    launcher = value("launcher")
    if "cluster" not in launcher and any(key.startswith("hydra.launcher.") for key in origins):
        raise UserError("hydra.launcher.* needs hydra/launcher=submitit_slurm or submitit_local.")
    changes: dict[str, Any] = {
        "launcher": read_launcher(launcher) if "cluster" in launcher else None
    }

    is_multirun |= "MULTIRUN" in str(value("mode"))
    folders = [key for key in (_FOLDERS[::-1] if is_multirun else _FOLDERS) if key in origins]
    if folders:
        key = max(folders, key=lambda key: origins[key].level)
        level = origins["out"].level if "out" in origins else Level.DEFAULT
        if level == origins[key].level:
            raise UserError(f"out and {key} each name the study's folder. Give one of them.")
        if level < origins[key].level:
            changes["out"] = str(value(key))
    return changes, str(value("job.name")) if "hydra.job.name" in origins else None
