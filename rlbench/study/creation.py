"""Starts a study's folder, and reads its trials back from it."""

import hashlib
import platform
import shutil
import time
import uuid
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil
from llvmlite import binding

from rlbench.config import schema
from rlbench.config.schema import Config
from rlbench.config.sweep import Configuration
from rlbench.config.validation import validate
from rlbench.errors import UserError
from rlbench.study.design import Design, design
from rlbench.study.folder import Folder
from rlbench.study.trial import Trial

_PACKAGES = ("rlbench-q", "numpy", "numba", "torch", "gymnasium", "ale-py", "hydra-core")


def design_trials(configurations: Sequence[Configuration]) -> list[Trial]:
    """Checks every configuration against its environment and the hardware."""
    trials: list[Trial] = []
    for configuration in configurations:
        checked, first = design(configuration.config), len(trials)
        trials += [Trial(first + i, seed, checked) for i, seed in enumerate(configuration.seeds)]
    return trials


def create(
    configurations: Sequence[Configuration],
    designs: Sequence[Design],
    overrides: Sequence[str],
    tracking: dict[str, Any],
) -> Folder:
    config = configurations[0].config
    name = _name(configurations)
    folder = Folder.claim(config.out, name)
    folder.make_parts()
    for number, configuration in enumerate(configurations):
        folder.write_config(number, _self_contained(configuration.config, folder))
    folder.write_manifest(
        {
            "id": uuid.uuid4().hex,
            "name": name,
            "created": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            "overrides": list(overrides),
            "mlflow": tracking,
            "versions": _versions(),
            "hardware": _hardware(designs),
            "configurations": [{"swept": c.swept, "seeds": list(c.seeds)} for c in configurations],
        }
    )
    return folder


def _name(configurations: Sequence[Configuration]) -> str:
    def short(env: schema.Env) -> str:
        return (
            env.game
            if isinstance(env, schema.Atari)
            else env.id.rpartition(":")[2]
            if isinstance(env, schema.Gym)
            else env.name
        )

    envs = {short(c.config.env) for c in configurations}
    algos = {c.config.algo.name for c in configurations}
    name = "_".join(names.pop() for names in (envs, algos) if len(names) == 1) or "sweep"
    return "".join(c if c.isalnum() or c == "-" else "_" for c in name)[:60]


def _self_contained(config: Config, folder: Folder) -> dict[str, Any]:
    """A maze file is copied in, so that the study outlives it. A URI may hold a password."""
    stored = config.model_dump(mode="json")
    stored["mlflow"]["uri"] = None
    if isinstance(config.env, schema.Maze) and config.env.file is not None:
        source = Path(config.env.file).expanduser()
        digest = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
        stored["env"]["file"] = f"inputs/{digest}/{source.name}"
        copy = folder.path / stored["env"]["file"]
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
    return stored


def stored_config(folder: Folder, number: int) -> Config:
    tree = folder.config(number)
    if tree["env"].get("file"):
        tree["env"]["file"] = str(folder.path / tree["env"]["file"])
    try:
        return validate(tree)
    except UserError as error:
        raise UserError(f"{folder.file('configs', number)}: {error}") from None


def _versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    return {"python": platform.python_version()} | {n: d.version for n, d in found.items() if d}


def _hardware(designs: Sequence[Design]) -> dict[str, Any]:
    hardware = {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": binding.get_host_cpu_name(),
        "cores": psutil.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
    }
    if any(design.device != "cpu" for design in designs):
        from rlbench.q.torch_device import gpu_names

        hardware["gpus"] = gpu_names()
    return hardware
