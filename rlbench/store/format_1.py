"""Studies stored in format 1, which had a file of each kind for each trial.

Reading one changes nothing in its folder. It is upgraded when it is next resumed.
"""

import contextlib
import json
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import safetensors
import yaml
from pyarrow import parquet

from rlbench.config.trees import updated
from rlbench.core.state import MILLISECONDS, POINT, STEPS, TIMESTEP, TRIAL
from rlbench.errors import UserError
from rlbench.store import budgets
from rlbench.store.files import Array, Damaged, damage
from rlbench.store.folder import Folder
from rlbench.store.manifest import with_configurations
from rlbench.store.points import as_points, curve_tables
from rlbench.store.tables import (
    DAMAGED,
    SCHEMAS,
    Columns,
    Records,
    StoredPolicy,
    as_columns,
    joined,
    no_records,
    policy_table,
)

_SUFFIXES = {
    "configs": "yaml",
    "trials": "json",
    "curves": "parquet",
    "tests": "parquet",
    "policies": "safetensors",
    "checkpoints": "npz",
}
_BLOCK_BYTES = 2**25


def _file(path: Path, kind: str, number: int) -> Path:
    return path / kind / f"{number:06}.{_SUFFIXES[kind]}"


def _numbers(path: Path, kind: str) -> list[int]:
    files = (path / kind).glob(f"*.{_SUFFIXES[kind]}")
    return sorted(int(file.stem) for file in files if file.stem.isdecimal())


def manifest(path: Path, old: dict[str, Any]) -> dict[str, Any]:
    """Laid out as today's, but for its format's number."""
    added = (
        (
            {key: listed[key] for key in ("swept", "marks") if key in listed},
            _config(path, old, number),
            listed["seeds"],
        )
        for number, listed in enumerate(old["configurations"])
    )
    facts = {key: value for key, value in old.items() if key not in ("config", "configurations")}
    return with_configurations(facts, added)


def _config(path: Path, old: dict[str, Any], number: int) -> dict[str, Any]:
    file = _file(path, "configs", number)
    with contextlib.suppress(yaml.YAMLError, FileNotFoundError):
        tree = yaml.load(file.read_bytes(), yaml.CSafeLoader)
        if isinstance(tree, dict) and "reproduce" in tree:  # its last section
            return tree
    if (changes := old["configurations"][number].get("config")) is None:
        raise UserError(f"{file} is damaged. Restore a copy.")
    return updated(old["config"], changes)


@dataclass(frozen=True)
class Reader:
    folder: Folder

    def results(self, trials: Array | None = None) -> pa.Table:
        wanted = _numbers(self.folder.path, "trials") if trials is None else trials.tolist()
        rows = [{"trial": trial, **row} for trial in wanted if (row := self._result(trial))]
        names = dict.fromkeys(name for row in rows for name in row)
        table = pa.table({name: [row.get(name) for row in rows] for name in names})
        return joined("trials", [table] * bool(rows))

    def _result(self, trial: int) -> dict[str, Any]:
        try:
            return json.loads(_file(self.folder.path, "trials", trial).read_bytes())
        except FileNotFoundError:
            return {}
        except ValueError:
            return {"status": "stopped", "note": DAMAGED}

    def pieces(self, kind: str, trials: Array) -> Iterator[pa.Table]:
        return (self.curves(trial)[kind] for trial in trials.tolist())

    def curves(self, trial: int) -> Records:
        episodes, evaluations = (self._points(kind, trial) for kind in ("curves", "tests"))
        return curve_tables(episodes, evaluations, {}, self.folder.manifest["axis"])

    def _points(self, kind: str, trial: int) -> Array:
        path = _file(self.folder.path, kind, trial)
        try:
            table = parquet.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)
        except FileNotFoundError:
            return np.zeros(0, POINT)
        except (OSError, pa.ArrowInvalid) as error:
            raise damage(self.folder.path, path, error) from None
        return _as_points(trial, as_columns(table))

    def policies(self, trials: Array) -> Iterator[StoredPolicy]:
        for trial in trials.tolist():
            if (path := _file(self.folder.path, "policies", trial)).exists():
                try:
                    with safetensors.safe_open(path, "numpy") as file:
                        weights = {name: file.get_tensor(name) for name in file.keys()}
                        described = json.loads(file.metadata()["rlbench"])
                except safetensors.SafetensorError as error:
                    raise damage(self.folder.path, path, error) from None
                yield StoredPolicy(trial, self._description(trial, described), weights)

    def _description(self, trial: int, old: dict[str, Any]) -> dict[str, Any]:
        del old["format"]
        if net := old["network"]:
            net["quantiles"] = net.pop("heads")
        family = self.folder.config(self.folder.entry_of(trial).number)["algo"]["family"]
        heads = net["quantiles"] if net else 1
        return {"family": family, "tabular": not net, "by_head": False, "heads": heads, **old}


def _as_points(trial: int, columns: Columns) -> Array:
    episodes = np.arange(1, len(columns["step"]) + 1)
    return as_points({"episode": episodes, **columns, "trial": np.array(trial)})


def upgrade(folder: Folder) -> None:
    """Writes the whole study anew beside itself. Only then do the two change places."""
    new, old = budgets.scratch(folder, ".format_2"), budgets.scratch(folder, ".format_1")
    new.make_parts()
    reader, held, size = Reader(folder), [], 0
    trials = _numbers(folder.path, "trials")
    for trial in trials:
        held.append(_records(reader, trial))
        size += sum(table.nbytes for table in held[-1].values())
        if size > _BLOCK_BYTES or trial == trials[-1]:
            new.blocks.write({k: joined(k, (each[k] for each in held)) for k in SCHEMAS}, True)
            held, size = [], 0
    for trial in _numbers(folder.path, "checkpoints"):
        with contextlib.suppress(zipfile.BadZipFile, EOFError):  # it will be trained afresh
            _upgrade_checkpoint(_file(folder.path, "checkpoints", trial), trial, new)
    for file in (folder.path / "trials").glob("[0-9]*.txt"):  # tracebacks
        shutil.copy(file, new.path / "errors")
    own = "|".join(rf"{kind}/\d+\.{suffix}" for kind, suffix in _SUFFIXES.items())
    budgets.keep_other_files(folder, new, rf"{own}|trials/\d+\.txt")
    new.write_manifest(folder.manifest)
    new.write_configs()
    folder.exchange(new, old)


def _records(reader: Reader, trial: int) -> Records:
    """A trial with a damaged file counts as stopped, so that it is trained again."""
    trials = np.array([trial])
    records, is_whole = no_records() | {"trials": reader.results(trials)}, True
    try:
        records |= reader.curves(trial)
    except Damaged:
        is_whole = False
    with contextlib.suppress(Damaged):
        for _, description, weights in reader.policies(trials):
            stacked = {name: array[None] for name, array in weights.items()}
            records["policies"] = policy_table(trials, description, stacked)
    is_whole &= all(_file(reader.folder.path, k, trial).exists() for k in ("curves", "tests"))
    [result] = records["trials"].to_pylist()
    if result["status"] == "finished" and not (is_whole and len(records["policies"])):
        records["trials"] = pa.Table.from_pylist([result | {"status": "stopped"}])
    return records


def _upgrade_checkpoint(path: Path, trial: int, new: Folder) -> None:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as old:
        steps = old["trial"]["clock"][:, STEPS]
        new.checkpoints.write(np.array([trial]), steps, _checkpoint_arrays(old, trial))


def _checkpoint_arrays(old: Mapping[str, Array], trial: int) -> Iterator[tuple[str, Array]]:
    steps, episodes, returns, lengths = old["tests"].T
    record = _renamed(old["trial"], TRIAL, clock="counters")
    record["seconds"] = record["counters"][:, MILLISECONDS] / 1000
    record["evaluations"], record["evaluated_at"] = len(steps), old["test_clock"]
    if len(steps):
        best = len(returns) - 1 - returns[::-1].argmax()
        record["latest_return"], record["best_return"] = returns[-1], returns[best]
        record["best_step"] = steps[best]
    yield "records", record
    yield "timesteps", _renamed(old["lanes"], TIMESTEP, age="episode_step")[None]
    yield "restarted", np.array([bool(str(old["note"]))])
    played = old["episodes"]
    yield "episodes", _as_points(trial, {name: played[name] for name in played.dtype.names})
    columns = {"step": steps, "episode": episodes, "reward": returns, "length": lengths}
    yield "evaluations", _as_points(trial, columns)
    copies = [old[name] for name in old if re.fullmatch(r"env/\d+", name)]
    if copies:  # of a Gymnasium environment
        padded = [
            np.pad(c, (0, max(map(len, copies)) - len(c)), constant_values=-1) for c in copies
        ]
        yield "env/episodes", np.array([padded])
    for name in old:
        if name == "q/online":
            yield name, old[name]
        elif re.match(r"q/|best/|env/states|observations|replay/|rollout/|frames/", name):
            renamed = re.sub(r"^(replay|rollout)/", "memory/", name)
            yield renamed.replace("frames/", "memory/frames@"), old[name][None]


def _renamed(old: Array, dtype: np.dtype, **new_names: str) -> Array:
    """Leaves out the nested records, which held only settings."""
    new = np.zeros(old.shape, dtype)
    for name in old.dtype.names:
        if new_names.get(name, name) in (dtype.names or ()) and not old.dtype[name].names:
            new[new_names.get(name, name)] = old[name]
    return new
