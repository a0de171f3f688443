"""`seeds=auto`: adds seeds a stage at a time, to the configurations that are still in doubt."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import loky

from rlbench.analysis import doubts
from rlbench.analysis.collection import Collection
from rlbench.config.overrides import MAX_TRIALS
from rlbench.store.folder import Folder
from rlbench.store.manifest import with_seeds
from rlbench.trial.spec import Trial


def stages(
    folder: Folder,
    trials: Sequence[Trial],
    began: float,
    lacking: Callable[[list[Trial]], list[Trial]] = list,
) -> Iterator[tuple[list[Trial], str]]:
    """Yields each stage's trials once the manifest lists them, and words for it. Train them first.

    A stage depends only on the results so far, so a resumed study goes the way it would have gone.
    `lacking` may store some of a stage's trials from elsewhere, and returns the others.
    """
    if trials[0].spec.config.seeds != "auto":
        return
    specs = [trials[entry.trials[0]].spec for entry in folder.entries]
    limit = specs[0].config.auto.max_seconds or math.inf
    workers = specs[0].config.workers or loky.cpu_count()
    pace = 1 / workers  # seconds of waiting, for each of training
    while wanted := doubts.next_stage(collection := Collection([folder])):
        seconds = collection.results.groupby("configuration")["train_seconds"].mean().fillna(0)
        added = {n: count - len(folder.entries[n].seeds) for n, count in wanted.items()}
        work, first = sum(seconds[n] * count for n, count in added.items()), folder.trial_count
        lap = time.monotonic()
        if lap + pace * work > began + limit or first + sum(added.values()) > MAX_TRIALS:
            return
        folder.write_manifest(with_seeds(folder.manifest, wanted))
        new = [
            Trial(trial, seed, specs[entry.number])
            for entry in map(folder.entries.__getitem__, wanted)
            for trial, seed in zip(entry.trials.tolist(), entry.seeds.tolist(), strict=True)
            if trial >= first
        ]
        doubtful = f"{len(wanted):,} of {len(specs):,} configurations"
        yield (left := lacking(new)), f"Taking {doubtful} to {max(wanted.values()):,} seeds. "
        if len(left) == len(new):
            pace = min(1, (time.monotonic() - lap) / max(work, 1e-9))
