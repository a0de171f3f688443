"""One study, or several side by side, as a single table of trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from rlbench.config.validation import as_cell, flatten
from rlbench.report.ranking import Ranking, rank
from rlbench.study.folder import Entry, Folder


@dataclass(frozen=True)
class Collection:
    folders: Sequence[Folder]

    @cached_property
    def members(self) -> list[tuple[Folder, Entry]]:
        """Indexed by the `configuration` column of `results`."""
        return [(folder, entry) for folder in self.folders for entry in folder.entries]

    @cached_property
    def results(self) -> pd.DataFrame:
        if len(self.folders) == 1:
            return self.folders[0].results()
        names = [folder.path.name for folder in self.folders]
        if len(set(names)) < len(names):
            names = [str(folder.path) for folder in self.folders]
        tables = []
        for number, (folder, entry) in enumerate(self.members):
            config = dict(flatten(folder.config(entry.number)))
            task = config.get("env.id") or config.get("env.game") or config["env.name"]
            # A key that only some of the studies swept still has a value in the others.
            fixed = {key: config.get(key, config.get(f"{key}.name", "–")) for key in self._swept}
            fixed = {k: as_cell(v) for k, v in fixed.items()}
            study = names[self.folders.index(folder)]
            columns = fixed | entry.swept | {"study": study, "task": task, "configuration": number}
            tables.append(folder.results([entry]).assign(**columns))
        return pd.concat(tables, ignore_index=True)

    @cached_property
    def _swept(self) -> list[str]:
        return list(dict.fromkeys(key for folder in self.folders for key in folder.swept_keys))

    @cached_property
    def rankings(self) -> list[Ranking]:
        metric = self.folders[0].config(0)["eval"]["metric"]
        if self.space:
            from rlbench.report.search import conclusion

            [ranking] = rank(self.results, self._swept, metric)
            return [replace(ranking, conclusion=conclusion(self.folders[0], ranking))]
        if len(self.folders) == 1:
            return rank(self.results, self._swept, metric)
        tasks = ["task"] if self.results["task"].nunique() > 1 else []
        return rank(self.results, [*tasks, "study", *self._swept], metric)

    @property
    def space(self) -> dict[str, Any]:
        """Empty unless this is one search."""
        only = self.folders[0].manifest if len(self.folders) == 1 else {}
        return only.get("search", {}).get("space", {})

    @property
    def axis(self) -> str:
        return "episode" if all(f.manifest["axis"] == "episode" for f in self.folders) else "step"

    def problems(self) -> list[str]:
        """Names each trial that failed or diverged."""
        lost = self.results[self.results["status"].isin(["failed", "diverged"])]
        lines = []
        for row in lost.to_dict("records"):
            label = f"{self.members[row['configuration']][1].label} seed={row['seed']}".strip()
            lines.append(f"Trial {row['trial']} ({label}) {row['status']}: {row['error']}")
        return lines

    def notes(self) -> list[str]:
        stopped = int((self.results["status"] == "stopped").sum())
        notes = self.results["note"].dropna().value_counts() if "note" in self.results else {}
        lines = [f"{count} of {len(self.results)} trials: {note}" for note, count in notes.items()]
        return lines + (
            [f"{stopped} of {len(self.results)} trials have yet to finish."] if stopped else []
        )
