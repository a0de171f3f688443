"""Turns configurations into trials, and starts the folder of their study."""

import platform
import time
import uuid
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from llvmlite import binding

from rlbench.algos.base import Learner
from rlbench.algos.planner import Planner
from rlbench.config.schema import Config
from rlbench.config.sweep import Configuration
from rlbench.envs.base import forget_tasks
from rlbench.errors import StudyWarning
from rlbench.gpu import driver
from rlbench.store.folder import Folder
from rlbench.store.manifest import with_configurations
from rlbench.streams import counted
from rlbench.trial import own_code, provenance
from rlbench.trial.spec import Trial, TrialSpec, specify


def specify_trials(configurations: Sequence[Configuration], start: int = 0) -> list[Trial]:
    """Checks every configuration against its environment and the hardware."""
    forget_tasks()
    own_code.forget()
    trials: list[Trial] = []
    notes: dict[str, None] = {}
    for configuration in counted(configurations, len(configurations), "checking"):
        checked, first = specify(configuration.config), start + len(trials)
        # A fault in the user's own code shows now, before anything is stored.
        notes[own_code.speed_note(checked.config, checked.hooks())] = None
        notes |= dict.fromkeys(checked.task.notes)
        wants_a_gpu_here = checked.config.device.startswith("cuda") and not checked.config.launcher
        if wants_a_gpu_here and checked.suits_gpu_loop:
            notes[own_code.gpu_obstacle(checked.config, checked.hooks())] = None
        trials += [Trial(first + i, seed, checked) for i, seed in enumerate(configuration.seeds)]
    for note in filter(None, notes):
        warnings.warn(note, StudyWarning, stacklevel=3)
    return trials


def stored_trials(folder: Folder, configurations: Sequence[Configuration]) -> list[Trial]:
    """All of a study's trials, in the order of their numbers."""
    trials = specify_trials(configurations)
    numbers = np.concatenate([entry.trials for entry in folder.entries])
    if (np.diff(numbers) == 1).all():
        return trials
    return [Trial(number, *trials[i][1:]) for number, i in enumerate(numbers.argsort().tolist())]


def choose_folder(configurations: Sequence[Configuration]) -> Folder:
    out = configurations[0].config.out
    if out is None:
        return Folder.dated(_name(configurations))
    folder = Folder(Path(out).expanduser().absolute())
    folder.check_vacant()
    folder.path.mkdir(parents=True, exist_ok=True)
    return folder


def create(
    folder: Folder,
    configurations: Sequence[Configuration],
    specs: Sequence[TrialSpec],
    **facts: Any,
) -> None:
    """Call with the folder locked. The manifest makes it a study."""
    folder.check_vacant()
    folder.make_parts()
    folder.write_manifest(new_manifest(folder, configurations, specs, **facts))
    folder.write_configs()


def new_manifest(
    folder: Folder,
    configurations: Sequence[Configuration],
    specs: Sequence[TrialSpec],
    **facts: Any,
) -> dict[str, Any]:
    manifest = {
        "id": uuid.uuid4().hex,
        "name": _name(configurations),
        "created": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        "axis": axis_for(configurations),
        **facts,
        "versions": provenance.versions(),
        "hardware": _hardware(specs),
    }
    return listing(folder, manifest, configurations)


def axis_for(configurations: Sequence[Configuration]) -> str:
    return "episode" if all(_counts_episodes(c.config) for c in configurations) else "step"


def extend(folder: Folder, configurations: Sequence[Configuration], **facts: Any) -> None:
    first = len(folder.entries)
    folder.write_manifest(listing(folder, folder.manifest | facts, configurations))
    folder.write_configs(first)


def listing(
    folder: Folder, manifest: dict[str, Any], configurations: Sequence[Configuration]
) -> dict[str, Any]:
    """The manifest, with these configurations after any that it has."""
    code = provenance.fingerprints(c.config for c in configurations) | manifest.get("code", {})
    added = (
        (_entry(each), _self_contained(each.config, folder), each.seeds)
        for each in counted(configurations, len(configurations), "storing")
    )
    return with_configurations(manifest | {"code": code}, added)


def _entry(configuration: Configuration) -> dict[str, Any]:
    config, marks = configuration.config, {}
    if config.env.sees:
        marks["sees"] = config.env.sees
    if config.eval.keep == "best" and isinstance(config.algo, Learner):
        marks["weights"] = "best"
    return {"swept": configuration.swept} | ({"marks": marks} if marks else {})


def _counts_episodes(config: Config) -> bool:
    return bool(config.budget.episodes) or isinstance(config.algo, Planner)


def _name(configurations: Sequence[Configuration]) -> str:
    envs = {c.config.env.label for c in configurations}
    algos = {c.config.algo.name for c in configurations}
    shared = "_".join(names.pop() for names in (envs, algos) if len(names) == 1)
    name = configurations[0].name or shared or "sweep"
    return "".join(c if c.isalnum() or c == "-" else "_" for c in name)[:60]


def _self_contained(config: Config, folder: Folder) -> dict[str, Any]:
    """An environment's file is copied in, so the study outlives it. A URI may hold a password."""
    stored = config.model_dump(mode="json")
    stored["mlflow"]["uri"] = None
    if file := stored["env"].get("file"):
        stored["env"]["file"] = folder.keep_input(Path(file).expanduser())
    return stored


def _hardware(specs: Sequence[TrialSpec]) -> dict[str, Any]:
    hardware = {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": binding.get_host_cpu_name(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
    }
    if any(spec.loops_on_gpu for spec in specs):
        hardware["gpus"] = [gpu.name for gpu in driver.gpus().values()]
    elif any(spec.device != "cpu" for spec in specs):
        from rlbench.q.torch.device import gpu_names

        hardware["gpus"] = gpu_names()
    return hardware
