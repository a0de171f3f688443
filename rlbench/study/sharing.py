"""Trains a trial once, though several studies of a series hold it. Most hold the base setting."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rlbench.report import console
from rlbench.store import renumbering
from rlbench.store.folder import Folder
from rlbench.trial.spec import Trial, by_spec, numbers_of

_OF_THE_STUDY: dict[str, Any] = {
    **dict.fromkeys(("seed", "seeds", "auto", "sweep", "out", "mlflow", "reproduce"), True),
    **dict.fromkeys(("claims", "claims_in_all", "readings", "reading"), True),
    "eval": {"metric", "margin"},
}
"""The settings that leave no mark on a trial's records."""

type _Identity = tuple[str, int]


class Trained:
    """Knows only the trials that this command has trained, so all are of the same code."""

    def __init__(self) -> None:
        self._places: dict[_Identity, tuple[Folder, int]] = {}

    def note(self, folder: Folder, trials: Sequence[Trial]) -> None:
        has_failed = folder.unfinished(numbers_of(trials))
        for (identity, trial), is_lost in zip(_identified(trials), has_failed, strict=True):
            if not is_lost:
                self._places[identity] = folder, trial.number

    def copy_to(self, folder: Folder, trials: Sequence[Trial]) -> list[Trial]:
        """Stores those of the trials that it knows, and returns the others."""
        moves: dict[Folder, dict[int, int]] = defaultdict(dict)
        left = []
        for identity, trial in _identified(trials):
            source, number = self._places.get(identity, (None, -1))
            if source and number not in moves[source]:
                moves[source][number] = trial.number
            else:
                left.append(trial)
        for source, numbers in moves.items():
            renumbered = np.full(source.trial_count, -1)
            renumbered[list(numbers)] = list(numbers.values())
            renumbering.carry(source, folder, renumbered, folder.manifest["axis"])
            console.say(f"Copied {len(numbers):,} identical trials from {source.path.name}.")
        return left


def _identified(trials: Sequence[Trial]) -> Iterator[tuple[_Identity, Trial]]:
    for spec, run in by_spec(trials):
        settings = spec.config.model_dump_json(exclude=_OF_THE_STUDY)
        yield from (((settings, trial.seed), trial) for trial in run)
