"""What the Python API hands back."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from rlbench.analysis.collection import Collection


@dataclass(frozen=True)
class Study:
    """The outcome of one command."""

    folder: Path
    collection: "Collection"
    mlflow_uri: str | None

    @property
    def results(self) -> "pd.DataFrame":
        """One row for each trial, as in results.csv."""
        return self.collection.results

    @property
    def ranking(self) -> "pd.DataFrame":
        """One row for each configuration, best first, as in ranking.csv."""
        from rlbench.analysis.tables import combined

        return combined(self.collection.rankings)

    @property
    def effects(self) -> "pd.DataFrame":
        """One row for each swept key and pair of keys, largest first, as in effects.csv."""
        from rlbench.analysis.tables import combined_effects

        return combined_effects(self.collection.judged)

    @property
    def aggregate(self) -> "pd.DataFrame | None":
        """With several environments, one row for each setting, as in aggregate.csv."""
        whole = self.collection.aggregate
        return whole.table.reset_index(drop=True) if whole else None

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        """A notebook shows the answer."""
        from rlbench.analysis.tables import display_columns
        from rlbench.report import answer, html

        whole = self.collection.aggregate
        tables = [whole.display_columns(10)] if whole else []
        tables += [display_columns(ranking, 10) for ranking in self.collection.rankings[:12]]
        found = answer.answer(self.collection)
        template = html.TEMPLATES.get_template("notebook.html")
        return template.render(answer=found, title=self.folder.name, tables=tables)

    def __repr__(self) -> str:
        return f"<Study of {len(self.results)} trials in {self.folder}>"


@dataclass(frozen=True, repr=False)
class Search(Study):
    """The outcome of `tune`. Its configurations are the candidates."""

    best: dict[str, Any]
    """For each key of the space, the winner's value; the starting one if that did better afresh."""
    winner: Study
    """The winner and the starting settings, on fresh seeds."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the study, and its trials have been saved."""

    def __init__(self, folder: Path, signal: int, command: str = "") -> None:
        command = command or shlex.join(["rlbench", "resume", str(folder)])
        super().__init__(f"Stopped. To go on from the last checkpoints: {command}")
        self.folder, self.signal = folder, signal
