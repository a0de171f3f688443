"""The trials' records, stored a block at a time.

A block is a Parquet file of each kind, under one name. Its file in trials/ is written last and
removed first, so a block exists exactly when that file does. A trial that is stored again leaves
the block that it was in. Should a crash leave it in two, the record that got further counts.
"""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
from filelock import FileLock
from pyarrow import parquet

from rlbench.store.files import Array, Damaged, atomic, damage
from rlbench.store.names import ends_of, name_of, names_in, overlapping
from rlbench.store.tables import (
    DAMAGED,
    SCHEMAS,
    Records,
    StoredPolicy,
    joined,
    no_records,
    numbers,
    of_trials,
    read_policies,
    result_table,
)

_ROW_GROUP_BYTES = 2**21  # of policies, since loading one decodes its whole group
_MERGED_BYTES = 2**23  # on disk
_RISING = ("trial", "episode", "step")
_REPETITIVE = ("status", "note", "error", "description", "count")
_SPENT = ("steps", "episodes", "train_seconds")
_threads = threading.Lock()  # a network's file locks may not tell one process's threads apart


class Readable(Protocol):
    """`trials` are numbers in rising order. Those with no record are passed over."""

    def results(self, trials: Array | None = None) -> pa.Table: ...

    def pieces(self, kind: str, trials: Array) -> Iterator[pa.Table]:
        """Tables that each hold all the rows of some of the trials."""

    def policies(self, trials: Array) -> Iterator[StoredPolicy]: ...


class _Moved(Exception):
    """A block was replaced while it was being read."""


@dataclass(frozen=True)
class Blocks:
    path: Path

    def results(self, trials: Array | None = None) -> pa.Table:
        return self._standing(trials).drop_columns("block")

    def pieces(self, kind: str, trials: Array) -> Iterator[pa.Table]:
        while len(trials):
            with contextlib.suppress(_Moved):
                for name, held in self._holders(trials).items():
                    yield of_trials(self._read(kind, name, held), held)
                    trials = np.setdiff1d(trials, held, assume_unique=True)
                return

    def policies(self, trials: Array) -> Iterator[StoredPolicy]:
        for table in self.pieces("policies", trials):
            yield from read_policies(table)

    def records(self, trials: Array) -> Iterator[Records]:
        """A block at a time. Call while nothing trains."""
        for name, held in self._holders(trials).items():
            yield self._records(name, held)

    def write(self, records: Records, durable: bool = False) -> None:
        trials = numbers(records["trials"])
        if set(self._names(trials)) <= {name_of(trials)}:
            self._write(records, durable)
            return
        with self._lock():
            self._write(records, durable=True)
            for name in set(self._names(trials)) - {name_of(trials)}:
                self._remove_trials(name, trials)

    def set_status(self, status: str, errors: Mapping[int, str | None]) -> None:
        """Gives these trials a status, and each its error or none. Their other records stay."""
        trials = np.array(sorted(errors))
        with self._lock():
            holders = self._holders(trials)
            for name in holders:
                rows = self._results_of(name).to_pylist()
                for row in rows:
                    row.setdefault("error", None)
                    if row["trial"] in errors:
                        row |= {"status": status, "error": errors[row["trial"]]}
                self._write_file("trials", name, pa.Table.from_pylist(rows), durable=True)
            if len(new := np.setdiff1d(trials, np.concatenate([trials[:0], *holders.values()]))):
                said = np.array([errors[trial] for trial in new.tolist()], object)
                results = result_table({"trial": new, "status": [status] * len(new), "error": said})
                self._write(no_records() | {"trials": results}, durable=False)

    def reopen(self, trials: Array) -> None:
        """Leaves only a note of how far these trials got, so that they are trained again."""
        for name, held in self._holders(trials).items():
            results = self._results_of(name)
            others = of_trials(results, held, invert=True)
            stubs = of_trials(results, held)
            stubs = stubs.select(["trial", *(c for c in _SPENT if c in stubs.column_names)])
            stubs = stubs.append_column("status", pa.repeat("stopped", len(stubs)))
            rest = self._records(name, numbers(others)) if len(others) else no_records()
            self._write(rest | {"trials": joined("trials", [others, stubs])}, durable=False)

    def find_damage(self) -> dict[str, int]:
        """The blocks that have a file that is missing or can't be read, and their sizes."""
        return {
            name: len(self._results_of(name))
            for name in self._names()
            if not all(self._is_sound(kind, name) for kind in SCHEMAS)
        }

    def mend(self, names: Iterable[str]) -> None:
        """Their trials count as stopped. Their scores stay until new ones are in."""
        for name in names:
            if not self._is_sound("trials", name):
                self._remove(name)
                continue
            records = no_records()
            records |= {k: self._read(k, name) for k in SCHEMAS if self._is_sound(k, name)}
            results = records["trials"].drop_columns("status")
            results = results.append_column("status", pa.repeat("stopped", len(results)))
            self._write_file("trials", name, results, durable=True)
            self._write(records | {"trials": results}, durable=False)

    def tidy(self) -> None:
        """Leaves each trial in one block, and the blocks in the order of their trials."""
        holders = self._holders(None)
        for kind in SCHEMAS:  # a crash leaves files that no result speaks for
            for name in set(names_in(self.path / kind)) - holders.keys():
                self._file(kind, name).unlink(missing_ok=True)
        for names in overlapping(holders):
            if len(names) > 1:
                self._merge({name: holders[name] for name in names})

    def _merge(self, holders: Mapping[str, Array]) -> None:
        trials = np.sort(np.concatenate(list(holders.values())))
        size = sum(
            f.stat().st_size for name in holders for f in self.path.glob(f"*/{name}.parquet")
        )
        runs = np.array_split(trials, min(len(trials), size // _MERGED_BYTES + 1))
        for run in runs:
            shares = {name: np.intersect1d(held, run) for name, held in holders.items()}
            each = [self._records(name, share) for name, share in shares.items() if len(share)]
            self._write({kind: joined(kind, (r[kind] for r in each)) for kind in SCHEMAS}, True)
        for name in holders.keys() - map(name_of, runs):
            self._remove(name)

    def _file(self, kind: str, name: str) -> Path:
        return self.path / kind / f"{name}.parquet"

    def _names(self, trials: Array | None = None) -> list[str]:
        return names_in(self.path / "trials", trials)

    @contextlib.contextmanager
    def _lock(self) -> Iterator[None]:
        with _threads, FileLock(self.path / ".blocks.lock"):
            yield

    def _standing(self, trials: Array | None) -> pa.Table:
        """Each trial's result, with the name of its block."""
        while True:
            with contextlib.suppress(_Moved):
                each = {name: self._results_of(name) for name in self._names(trials)}
                break
        named = [t.append_column("block", pa.repeat(name, len(t))) for name, t in each.items()]
        blank = SCHEMAS["trials"].append(pa.field("block", pa.string())).empty_table()
        table = joined("trials", [blank, *named])
        table = table if trials is None else of_trials(table, trials)
        if np.diff(numbers(table)).all():
            return table
        status, steps = table["status"].to_numpy(), table["steps"].fill_null(-1).to_numpy()
        has_ended = np.isin(status, ("finished", "diverged"))
        order = np.lexsort((status == "failed", steps, has_ended, numbers(table)))
        return table.take(order[np.diff(numbers(table)[order], append=-1) != 0])

    def _holders(self, trials: Array | None) -> dict[str, Array]:
        """Which of these trials each block has the standing record of."""
        names = self._names(trials)
        if all(name.count("-") == 1 for name in names) and len(overlapping(names)) == len(names):
            spans = {name: np.arange(ends_of(name)[0], ends_of(name)[1] + 1) for name in names}
            return spans if trials is None else {n: s[np.isin(s, trials)] for n, s in spans.items()}
        table = self._standing(trials)
        blocks = table["block"].combine_chunks().dictionary_encode()
        places = blocks.indices.to_numpy()
        groups = np.split(
            numbers(table)[places.argsort(kind="stable")], np.bincount(places).cumsum()
        )
        return dict(zip(blocks.dictionary.to_pylist(), groups, strict=False))

    def _results_of(self, name: str) -> pa.Table:
        try:
            return self._read("trials", name)
        except Damaged:
            first, last = ends_of(name)
            said = {"status": "stopped", "note": DAMAGED}
            return pa.Table.from_pylist([{"trial": t, **said} for t in range(first, last + 1)])

    def _read(self, kind: str, name: str, trials: Array | None = None) -> pa.Table:
        """Skips the row groups that hold none of these trials."""
        path = self._file(kind, name)
        try:
            with parquet.ParquetFile(path, page_checksum_verification=True) as file:
                groups = range(file.num_row_groups)
                wanted = [i for i in groups if trials is None or _may_hold(file, i, trials)]
                return file.read_row_groups(wanted, use_threads=False)
        except FileNotFoundError:
            if kind == "trials" or not self._file("trials", name).exists():
                raise _Moved from None
            return SCHEMAS[kind].empty_table()
        except (OSError, pa.ArrowInvalid) as error:
            raise damage(self.path, path, error) from None

    def _is_sound(self, kind: str, name: str) -> bool:
        try:
            self._read(kind, name)
        except Damaged:
            return False
        return self._file(kind, name).exists()

    def _records(self, name: str, trials: Array) -> Records:
        return {kind: of_trials(self._read(kind, name, trials), trials) for kind in SCHEMAS}

    def _write(self, records: Records, durable: bool) -> None:
        name = name_of(numbers(records["trials"]))
        for kind in reversed(SCHEMAS):
            self._write_file(kind, name, records[kind], durable)

    def _write_file(self, kind: str, name: str, table: pa.Table, durable: bool) -> None:
        rows = _ROW_GROUP_BYTES * len(table) // max(1, table.nbytes) + 1
        with atomic(self._file(kind, name), durable) as file:
            parquet.write_table(
                table,
                file,
                row_group_size=rows if kind == "policies" else None,
                compression="zstd" if kind == "policies" else "snappy",
                use_dictionary=list(_REPETITIVE),
                column_encoding=dict.fromkeys(_RISING, "DELTA_BINARY_PACKED"),
                write_statistics=["trial"],
                write_page_checksum=True,
            )

    def _remove_trials(self, name: str, trials: Array) -> None:
        held = numbers(self._results_of(name))
        if len(rest := np.setdiff1d(held, trials)) == len(held):
            return
        if len(rest) and not self._file("trials", name_of(rest)).exists():
            self._write(self._records(name, rest), durable=True)
        self._remove(name)

    def _remove(self, name: str) -> None:
        for kind in SCHEMAS:
            self._file(kind, name).unlink(missing_ok=True)


def _may_hold(file: parquet.ParquetFile, group: int, trials: Array) -> bool:
    known = file.metadata.row_group(group).column(0).statistics
    return bool(
        known and known.has_min_max and ((known.min <= trials) & (trials <= known.max)).any()
    )
