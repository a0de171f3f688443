"""A study's folder. It is the record; MLflow and the report are views of it."""

import contextlib
import json
import math
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa
import yaml
from filelock import FileLock, Timeout
from pyarrow import parquet

from rlbench.config.validation import differences, updated
from rlbench.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
OUTPUTS = Path("outputs")
BUDGETS = "budgets"
DAMAGED = {"status": "stopped", "note": "Its result is damaged; `rlbench resume` trains it again."}
COUNTS = ("steps", "episodes", "updates", "target_syncs")
_COLUMNS = (*COUNTS, "train_seconds", "eval_return", "eval_length", "optimal_return")

Columns = Mapping[str, np.ndarray[Any, Any]]
Result = dict[str, Any]


@contextlib.contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Writes under a hidden name, then renames: a reader sees the old file or all of the new."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
        if durable:
            _sync_names(path.parent)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno and error.filename is None:
            error.filename = str(path)
        raise


def _sync_names(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str, durable: bool = False) -> None:
    with atomic(path, durable) as file:
        file.write(text.encode())


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and re.match(r"[=+@\t\r]|-(?![\d.e+-]+$)", cell)
        return f"'{cell}" if is_formula else cell

    words = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{column: table[column].map(as_text) for column in words})
    write_text(path, safe.to_csv(index=False))


def in_words(marks: Mapping[str, str]) -> list[str]:
    words = {"sees": "sees {}, not pixels", "weights": "{} checkpoint, not last weights"}
    return [words[name].format(value) for name, value in marks.items()]


@dataclass(frozen=True)
class Entry:
    """A configuration, as its study lists it."""

    number: int
    swept: dict[str, Any]
    seeds: list[int]
    first_trial: int
    marks: dict[str, str]  # what must stand beside each of its scores

    @property
    def trials(self) -> range:
        return range(self.first_trial, self.first_trial + len(self.seeds))

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.swept.items())


@dataclass(frozen=True)
class Folder:
    path: Path

    @classmethod
    def dated(cls, name: str) -> "Folder":
        """A new folder under outputs/. Commands that start in the same second get one each."""
        OUTPUTS.mkdir(exist_ok=True)
        stem, attempt = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}", 1
        while True:
            path = OUTPUTS.absolute() / (stem if attempt == 1 else f"{stem}_{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                return cls(path)
            attempt += 1

    @property
    def is_study(self) -> bool:
        return (self.path / "study.json").is_file()

    def check_vacant(self) -> None:
        if self.is_study:
            raise UserError(
                f"out={self.path} already holds a study. Choose another folder, "
                "or continue that study with `rlbench resume`."
            )
        taken = [name for name in _OUR_NAMES if (self.path / name).exists()]
        # With our lock file there, they are the remains of a start that was killed.
        if taken and not (self.path / ".lock").exists():
            raise UserError(
                f"out={self.path} already holds {taken[0]}, which a study "
                "would replace. Choose another folder."
            )

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Held while training, and dropped by the system if the process dies."""
        try:
            held = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another command is training in {self.path}. Wait for it, or stop it."
            ) from None
        with held:
            yield

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Folder":
        folder = cls(Path(path).expanduser().absolute())
        folder._finish_exchange()
        if not folder.is_study:
            raise UserError(f"{path} isn't a study's folder: it has no study.json.")
        if folder.manifest["format"] > FORMAT:
            raise UserError(f"{path} was stored by a newer rlbench. Upgrade to open it.")
        return folder

    @cached_property
    def manifest(self) -> dict[str, Any]:
        try:
            return json.loads((self.path / "study.json").read_bytes())
        except ValueError:
            raise UserError(f"{self.path / 'study.json'} is damaged. Restore a copy.") from None

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        text = json.dumps({"format": FORMAT, **manifest}, indent=1)
        write_text(self.path / "study.json", text, durable=True)
        self.forget()

    def exchange(self, new: "Folder", old: "Folder") -> None:
        """Moves this study's files to `old`, and takes those of `new`. Both are under budgets/."""
        self.make_parts()
        new.make_parts()
        old.write_manifest(self.manifest)
        write_text(self._journal, f"{new.path.name} {old.path.name}", durable=True)
        self._finish_exchange()

    @property
    def _journal(self) -> Path:
        return self.path / BUDGETS / "exchanging"

    def _finish_exchange(self) -> None:
        """Each step can be done again, so whoever opens the study next completes it."""
        if not self._journal.exists():
            return
        with FileLock(self._journal.with_name(".lock")):
            if self._journal.exists():
                new, old = map(self._journal.with_name, self._journal.read_text().split())
                for name in (*PARTS, "study.json"):
                    if not (old / name).exists():
                        (self.path / name).rename(old / name)
                    if (new / name).exists():
                        (new / name).replace(self.path / name)
                for folder in (new, old, self.path):
                    _sync_names(folder)
                self._journal.unlink()
                shutil.rmtree(new, ignore_errors=True)
        self.forget()

    def forget(self) -> None:
        """A search's manifest grows."""
        for cached in ("manifest", "entries"):
            self.__dict__.pop(cached, None)

    @cached_property
    def entries(self) -> list[Entry]:
        entries, first = [], 0
        for number, listed in enumerate(self.manifest["configurations"]):
            entries.append(
                Entry(number, listed["swept"], listed["seeds"], first, listed.get("marks", {}))
            )
            first += len(listed["seeds"])
        return entries

    @property
    def swept_keys(self) -> list[str]:
        return list(self.entries[0].swept)

    @property
    def trial_count(self) -> int:
        return self.entries[-1].trials.stop

    def entry_of(self, trial: int) -> Entry:
        for entry in self.entries:
            if trial in entry.trials:
                return entry
        raise UserError(f"trial={trial}: this study has trials 0 to {self.trial_count - 1}.")

    def file(self, kind: str, number: int) -> Path:
        return self.path / kind / f"{number:06}.{_SUFFIXES[kind]}"

    def make_parts(self) -> None:
        for kind in _SUFFIXES:
            (self.path / kind).mkdir(exist_ok=True)

    def config(self, number: int) -> dict[str, Any]:
        """The manifest has a copy, so that many small files needn't each be synced."""
        if (tree := self.intact_config(number)) is not None:
            return tree
        if (changes := self.manifest["configurations"][number].get("config")) is None:
            raise UserError(f"{self.file('configs', number)} is damaged. Restore a copy.")
        return updated(self.manifest["config"], changes)

    def intact_config(self, number: int) -> dict[str, Any] | None:
        try:
            tree = yaml.load(self.file("configs", number).read_bytes(), yaml.CSafeLoader)
        except (yaml.YAMLError, FileNotFoundError):
            return None
        return tree if isinstance(tree, dict) and "reproduce" in tree else None  # its last section

    def with_configs(
        self, manifest: Mapping[str, Any], trees: Sequence[dict[str, Any]], first: int
    ) -> dict[str, Any]:
        """Writes the listed configurations' configs, and returns the manifest with its copy."""
        listed, base = list(manifest["configurations"]), manifest.get("config") or trees[0]
        for number, tree in enumerate(trees, first):
            self.write_config(number, tree)
            listed[number] = listed[number] | {"config": dict(differences(base, tree))}
        return {**manifest, "config": base, "configurations": listed}

    def write_config(self, number: int, config: Mapping[str, Any]) -> None:
        text = yaml.dump(config, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
        write_text(self.file("configs", number), text)

    def table(self, kind: str, trial: int) -> Columns:
        """A trial's `curves` or `tests`; empty if it has none yet."""
        try:
            contents = pa.BufferReader(self.file(kind, trial).read_bytes())
            table = parquet.ParquetFile(contents).read(use_threads=False)
        except FileNotFoundError:
            return {}
        except (OSError, pa.ArrowInvalid) as error:
            raise self.damage(self.file(kind, trial), error) from None
        return {
            name: column.to_numpy()
            for name, column in zip(table.column_names, table.columns, strict=True)
        }

    def damage(self, file: Path, error: Exception) -> Exception:
        if isinstance(error, OSError) and error.errno:
            return error
        remedy = f"rlbench resume {shlex.quote(str(self.path))}"
        return UserError(f"{file} is damaged. To train that trial again: {remedy}")

    def write_table(self, kind: str, trial: int, columns: Columns, durable: bool = False) -> None:
        table = pa.table({name: np.ascontiguousarray(column) for name, column in columns.items()})
        whole = [name for name, column in columns.items() if column.dtype.kind == "i"]
        with atomic(self.file(kind, trial), durable) as file:
            parquet.write_table(
                table,
                file,
                use_dictionary=False,
                write_statistics=False,
                store_schema=False,
                column_encoding=dict.fromkeys(whole, "DELTA_BINARY_PACKED"),
            )

    def result(self, trial: int) -> Result:
        """A trial that has yet to start counts as stopped."""
        try:
            return json.loads(self.file("trials", trial).read_bytes())
        except FileNotFoundError:
            return {"status": "stopped"}
        except ValueError:
            return dict(DAMAGED)

    def started_trials(self) -> set[int]:
        return {int(file.stem) for file in (self.path / "trials").glob("[0-9]*.json")}

    def write_result(self, trial: int, result: Result, durable: bool = False) -> None:
        known = {k: v for k, v in result.items() if not isinstance(v, float) or math.isfinite(v)}
        write_text(self.file("trials", trial), json.dumps(known), durable)

    def write_results(self, table: "pd.DataFrame") -> None:
        """Counts stay whole numbers, though some trials may lack them."""
        counts = table.columns.intersection([*COUNTS, "steps_to_threshold", "kept_step"])
        write_csv(self.path / "results.csv", table.astype(dict.fromkeys(counts, "Int64")))

    def results(self, entries: Sequence[Entry] | None = None) -> "pd.DataFrame":
        import pandas as pd

        rows = [
            {
                "trial": trial,
                "configuration": entry.number,
                "seed": seed,
                **entry.swept,
                **entry.marks,
                **self.result(trial),
            }
            for entry in entries or self.entries
            for trial, seed in zip(entry.trials, entry.seeds, strict=True)
        ]
        table = pd.DataFrame(rows)
        first = ["trial", "configuration", "seed", "status", *self.swept_keys, *_COLUMNS]
        last = ["error"] if "error" in table else []
        return table.reindex(columns=[*first, *(c for c in table if c not in first + last), *last])


_SUFFIXES = {
    "configs": "yaml",
    "trials": "json",
    "curves": "parquet",
    "tests": "parquet",
    "policies": "safetensors",
    "checkpoints": "npz",
}
PARTS = tuple(_SUFFIXES)
_OUR_NAMES = (
    *PARTS,
    BUDGETS,
    "study.json",
    "results.csv",
    "ranking.csv",
    "report.html",
    "plots",
    "inputs",
    "jobs",
    "conf/experiment/tuned.yaml",
)
