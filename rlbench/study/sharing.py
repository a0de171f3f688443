"""Trains a trial once, though several studies of a series hold it. Most hold the base setting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rlbench.report import console
from rlbench.store import renumbering
from rlbench.store.folder import Folder
from rlbench.trial.spec import Trial, by_spec

_OF_THE_STUDY: dict[str, Any] = {
    **dict.fromkeys(("seed", "seeds", "auto", "sweep", "out", "mlflow", "reproduce"), True),
    **dict.fromkeys(("claims", "claims_in_all", "readings", "reading"), True),
    "eval": {"metric", "margin"},
}
"""The settings that leave no mark on a trial's records."""

type _Identity = tuple[str, int]


class Trained:
    """Knows only the trials that this command has asked about, so all are of the same code."""

    def __init__(self) -> None:
        self._places: dict[_Identity, tuple[Folder, int]] = {}

    def copy_to(self, folder: Folder, trials: Sequence[Trial]) -> list[Trial]:
        """Stores those that other studies have finished, and returns the rest to be trained."""
        wanted: dict[Folder, dict[int, int]] = defaultdict(dict)
        for identity, trial in _identified(trials):
            source, number = self._places.setdefault(identity, (folder, trial.number))
            if source != folder:
                wanted[source][number] = trial.number
        copied: set[int] = set()
        for source, numbers in wanted.items():
            theirs = np.array(sorted(numbers))
            if not len(theirs := theirs[~source.unfinished(theirs)]):
                continue
            renumbered = np.full(source.trial_count, -1)
            renumbered[theirs] = ours = [numbers[number] for number in theirs.tolist()]
            renumbering.carry(source, folder, renumbered, folder.manifest["axis"])
            console.say(f"Copied {len(ours):,} identical trials from {source.path.name}.")
            copied.update(ours)
        return [trial for trial in trials if trial.number not in copied]


def _identified(trials: Sequence[Trial]) -> Iterator[tuple[_Identity, Trial]]:
    for spec, run in by_spec(trials):
        settings = spec.config.model_dump_json(exclude=_OF_THE_STUDY)
        yield from (((settings, trial.seed), trial) for trial in run)
