"""Checkpoints: named arrays in an .npz file, for the trials of a block that are under way."""

import contextlib
import itertools
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rlbench.store.files import Array, atomic
from rlbench.store.names import name_of, names_in

_PARTLY_READ = (zipfile.BadZipFile, EOFError, FileNotFoundError)


class Spoiled(Exception):
    """A checkpoint couldn't be read, and is gone. Whatever was being restored is half done."""


@dataclass(frozen=True)
class Checkpoints:
    path: Path

    def write(self, trials: Array, steps: Array, arrays: Iterable[tuple[str, Array]]) -> str:
        """Unlike np.savez, this holds only one of the arrays at a time. Returns its name."""
        stem = name_of(np.sort(trials))
        with (
            atomic(self._file(stem), durable=True) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for name, array in itertools.chain([("trials", trials), ("steps", steps)], arrays):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        return stem

    def carry(self, source: "Checkpoints", numbers: Array) -> None:
        """Copies another study's checkpoints. `numbers` gives each of its trials' numbers here."""

        def arrays(saved: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
            for name in (name for name in saved if name not in ("trials", "steps")):
                array = saved[name]
                if "trial" in (array.dtype.names or ()):
                    array["trial"] = numbers[array["trial"]]
                yield name, array

        for name in source._contents(None):
            with contextlib.suppress(Spoiled), source.read(name) as saved:
                self.write(numbers[saved["trials"]], saved["steps"], arrays(saved))

    @contextlib.contextmanager
    def read(self, name: str) -> Iterator[Mapping[str, Array]]:
        try:
            with (
                self._file(name).open("rb") as file,
                np.lib.npyio.NpzFile(file, allow_pickle=False) as saved,
            ):
                yield saved
        except _PARTLY_READ as error:
            self._file(name).unlink(missing_ok=True)
            raise Spoiled from error

    def furthest(self, trials: Array) -> dict[str, list[int]]:
        """Which of these trials to restore from each checkpoint."""
        best: dict[int, tuple[int, str]] = {}
        for name, held in self._contents(trials).items():
            for trial in held.keys() & set(trials.tolist()):
                best[trial] = max(best.get(trial, (-1, "")), (held[trial], name))
        chosen = defaultdict(list)
        for trial, (_, name) in sorted(best.items()):
            chosen[name].append(trial)
        return chosen

    def discard(self, trials: Array, but: Iterable[str]) -> None:
        """Deletes the checkpoints that hold only these trials."""
        for name, held in self._contents(trials).items():
            if name not in but and np.isin(list(held), trials).all():
                self._file(name).unlink(missing_ok=True)

    def tidy(self, results: Callable[[Array], pa.Table]) -> None:
        """A checkpoint stays while a trial can go on from it, now or with a larger budget."""
        contents = self._contents(None)
        trials = np.unique([trial for held in contents.values() for trial in held]).astype(np.int64)
        rows = {row["trial"]: row for row in results(trials).to_pylist()}
        furthest = self.furthest(trials)
        for name, held in contents.items():
            if not any(_can_go_on(rows.get(t), held[t]) for t in furthest.get(name, ())):
                self._file(name).unlink(missing_ok=True)

    def __bool__(self) -> bool:
        return bool(names_in(self.path, suffix="npz"))

    def _file(self, name: str) -> Path:
        return self.path / f"{name}.npz"

    def _contents(self, trials: Array | None) -> dict[str, dict[int, int]]:
        """For each checkpoint, the steps of each of its trials."""
        found = {}
        for name in names_in(self.path, trials, "npz"):
            with contextlib.suppress(Spoiled), self.read(name) as saved:
                found[name] = dict(
                    zip(saved["trials"].tolist(), saved["steps"].tolist(), strict=True)
                )
        return found


def _can_go_on(result: Mapping[str, Any] | None, steps: int) -> bool:
    if result is None or result["status"] in ("stopped", "failed"):
        return True
    return result["status"] == "finished" and result["steps"] == steps
