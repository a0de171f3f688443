"""A block's file is named for its trials, so most questions need no file to be opened."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rlbench.store.files import Array


def name_of(trials: Array) -> str:
    """The first and last trial, and a hash of those between if any are missing."""
    is_whole = trials[-1] - trials[0] == len(trials) - 1
    digest = "" if is_whole else f"-{hashlib.sha256(trials.tobytes()).hexdigest()[:12]}"
    return f"{trials[0]:06}-{trials[-1]:06}{digest}"


def names_in(folder: Path, trials: Array | None = None, suffix: str = "parquet") -> list[str]:
    """Of the files that may hold any of these trials, which are in order."""
    files = folder.glob(f"*.{suffix}")
    names = sorted(file.stem for file in files if re.fullmatch(r"\d+-\d+(-\w{12})?", file.stem))
    if trials is None or not names:
        return names
    first, last = np.array([ends_of(name) for name in names]).T
    overlaps = np.searchsorted(trials, first) < np.searchsorted(trials, last, side="right")
    return [names[i] for i in np.flatnonzero(overlaps)]


def ends_of(name: str) -> list[int]:
    return list(map(int, name.split("-")[:2]))


def overlapping(names: Iterable[str]) -> list[list[str]]:
    """Groups the blocks whose ranges of trials overlap."""
    clusters: list[list[str]] = []
    reach = -1
    for name in sorted(names):
        first, last = ends_of(name)
        clusters += [[]] if first > reach else []
        clusters[-1].append(name)
        reach = max(reach, last)
    return clusters
