"""A study's folder. It is the record; MLflow and the report are views of it."""

import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml
from filelock import FileLock, Timeout

from rlbench.config.trees import updated
from rlbench.errors import UserError
from rlbench.store.blocks import Blocks, Readable
from rlbench.store.checkpoints import Checkpoints
from rlbench.store.files import Array, atomic, sync_names, write_csv, write_text
from rlbench.store.manifest import Entry, entries_of, roster
from rlbench.store.tables import SCHEMAS, WHOLE_NUMBERS, numbers

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
OUTPUTS = Path("outputs")
BUDGETS = "budgets"
CONTENTS = (*SCHEMAS, "configs", "checkpoints", "errors")
TUNED = Path("conf", "experiment", "tuned.yaml")
SEARCHES = "searches.json"  # of a comparison of searches, until they have all ended
ANSWER = "answer.txt"
TABLES = ("results.csv", "ranking.csv", "effects.csv", "aggregate.csv", "readings.csv")
_SHOWN_CONFIGS = 200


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

    @property
    def awaits_searches(self) -> bool:
        return (self.path / SEARCHES).exists() and not self.is_study

    def check_vacant(self) -> None:
        if self.is_study or self.awaits_searches:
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
        if folder.awaits_searches:
            raise UserError(f"{path} holds unfinished searches. Finish them with `rlbench resume`.")
        if not folder.is_study:
            raise UserError(f"{path} isn't a study's folder: it has no study.json.")
        if folder.manifest["format"] > FORMAT:
            raise UserError(f"{path} was stored by a newer rlbench. Upgrade to open it.")
        return folder

    @cached_property
    def manifest(self) -> dict[str, Any]:
        self._finish_exchange()
        try:
            stored = json.loads((self.path / "study.json").read_bytes())
        except ValueError:
            raise UserError(f"{self.path / 'study.json'} is damaged. Restore a copy.") from None
        if stored["format"] >= FORMAT:
            return stored
        from rlbench.store import format_1

        return format_1.manifest(self.path, stored)

    @property
    def stored(self) -> Readable:
        """The trials' records, in whichever format they are."""
        if self.manifest["format"] >= FORMAT:
            return self.blocks
        from rlbench.store import format_1

        return format_1.Reader(self)

    def upgrade(self) -> None:
        """Call with the folder locked, before anything is written to it."""
        self.forget()  # another command may have had the lock since it was read
        if self.manifest["format"] < FORMAT:
            from rlbench.store import format_1

            format_1.upgrade(self)
        self.make_parts()

    @property
    def blocks(self) -> Blocks:
        return Blocks(self.path)

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints")

    def tidy(self) -> None:
        """Call while nothing trains."""
        self.blocks.tidy()
        self.checkpoints.tidy(self.blocks.results)

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        is_small = len(manifest["configurations"]) <= _SHOWN_CONFIGS  # indenting is slow
        whole = {"format": FORMAT, **manifest} | {"format": FORMAT}
        write_text(self.path / "study.json", json.dumps(whole, indent=is_small or None), True)
        self.forget()
        self.__dict__["manifest"] = whole

    def exchange(self, new: "Folder", old: "Folder") -> None:
        """Moves this study's files to `old`, and takes those of `new`. Both are under budgets/.

        If the name of `old` starts with a dot, it is then deleted.
        """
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
                for name in (*CONTENTS, "study.json"):
                    if (self.path / name).exists() and not (old / name).exists():
                        (self.path / name).rename(old / name)
                    if (new / name).exists():
                        (new / name).replace(self.path / name)
                for folder in (new, old, self.path):
                    sync_names(folder)
                self._journal.unlink()
                for spent in (new, old) if old.name.startswith(".") else (new,):
                    shutil.rmtree(spent, ignore_errors=True)
        self.forget()

    def forget(self) -> None:
        """A search's manifest grows."""
        for cached in ("manifest", "entries", "_roster"):
            self.__dict__.pop(cached, None)

    @cached_property
    def _roster(self) -> tuple[Array, Array]:
        return roster(self.manifest)

    @property
    def configuration_of(self) -> Array:
        """Indexed by trial."""
        return self._roster[0]

    @cached_property
    def entries(self) -> list[Entry]:
        return entries_of(self.manifest)

    @property
    def swept_keys(self) -> list[str]:
        return list(self.manifest["configurations"][0]["swept"])

    @property
    def trial_count(self) -> int:
        return len(self.configuration_of)

    def entry_of(self, trial: int) -> Entry:
        if not 0 <= trial < self.trial_count:
            raise UserError(f"trial={trial}: this study has trials 0 to {self.trial_count - 1}.")
        return self.entries[self.configuration_of[trial]]

    def make_parts(self) -> None:
        for name in CONTENTS:
            (self.path / name).mkdir(exist_ok=True)

    def config(self, number: int) -> dict[str, Any]:
        """It shares its sections with the manifest, so change only a copy of one."""
        return updated(self.manifest["config"], self.manifest["configurations"][number]["config"])

    def write_configs(self, first: int = 0) -> None:
        """Copies for people to read. The manifest is what counts."""
        for number in range(first, min(len(self.manifest["configurations"]), _SHOWN_CONFIGS)):
            options: Any = {"Dumper": yaml.CSafeDumper, "sort_keys": False, "allow_unicode": True}
            text = yaml.dump(self._with_its_seeds(number), **options)
            write_text(self.path / "configs" / f"{number:06}.yaml", text)

    def _with_its_seeds(self, number: int) -> dict[str, Any]:
        """Seeds that were listed are in the roster, and not in the config."""
        config, seeds = self.config(number), self.entries[number].seeds.tolist()
        if config["seeds"] in ("auto", len(seeds)):
            return config
        listed = {"sweeper": {"params": {"seed": ",".join(map(str, seeds))}}}
        return config | {"seeds": 1, "hydra": listed}

    def keep_input(self, source: Path) -> str:
        """Copies a file in, and returns its path within the folder."""
        contents = source.read_bytes()
        name = f"inputs/{hashlib.sha256(contents).hexdigest()[:12]}/{source.name}"
        if not (self.path / name).exists():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            with atomic(self.path / name, durable=True) as file:
                file.write(contents)
        return name

    def write_traceback(self, trial: int, text: str) -> None:
        write_text(self.path / "errors" / f"{trial:06}.txt", text)

    def winner(self, candidate: int) -> "Folder":
        """A search's final evaluation."""
        return Folder(self.path / f"winner_{candidate}")

    @property
    def jobs(self) -> Path:
        return self.path / "jobs"

    @property
    def artifacts(self) -> list[Path]:
        """The files that sum the study up."""
        files = (self.path / n for n in (*TABLES, "report.html", TUNED))
        return [file for file in files if file.exists()]

    def leaders(self, count: int) -> list[int]:
        """The configurations that rank highest in their tasks, once the report has been built."""
        import pandas as pd

        if not (self.path / "ranking.csv").exists():
            return []
        ranking = pd.read_csv(self.path / "ranking.csv", usecols=["rank", "configuration"])
        return sorted(ranking.nsmallest(count, "rank")["configuration"])

    def unfinished(self, trials: Array) -> Array:
        """Says of each trial whether it is yet to be trained."""
        table = self.stored.results(trials)
        has_ended = np.isin(table["status"].to_numpy(), ("finished", "diverged"))
        return ~np.isin(trials, numbers(table)[has_ended])

    def results(self, trials: Array | None = None) -> "pd.DataFrame":
        from rlbench.store.results import as_frame

        wanted = np.arange(self.trial_count) if trials is None else trials
        configurations, seeds = (column[wanted] for column in self._roster)
        firsts = {"trial": wanted, "configuration": configurations, "seed": seeds}
        return as_frame(self.stored.results(trials), firsts, self.manifest["configurations"])

    def write_results(self, table: "pd.DataFrame") -> None:
        """Counts stay whole numbers, though some trials may lack them."""
        counts = table.columns.intersection(list(WHOLE_NUMBERS))
        write_csv(self.path / "results.csv", table.astype(dict.fromkeys(counts, "Int64")))


_OUR_NAMES = (
    *CONTENTS,
    BUDGETS,
    "study.json",
    *TABLES,
    ANSWER,
    "normalised.csv",
    "profiles.csv",
    "report.html",
    "plots",
    "inputs",
    "jobs",
    TUNED.as_posix(),
)
