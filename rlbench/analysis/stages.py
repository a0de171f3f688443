"""The stages in which `seeds=auto` adds seeds, and how they share the error rate."""

import itertools
from typing import Any

import numpy as np

from rlbench.config.schema import FIRST_STAGE

PLENTY = 75  # seeds, or trials: with no failure among them, its rate is below 4%
_EARLY = (FIRST_STAGE, 15, 22, 33, 50, PLENTY, 110, 165, 250, 375, 550, 800)
_LATE = itertools.accumulate(range(20), lambda count, _: count * 3 // 2, initial=1200)
COUNTS = np.array([*_EARLY, *_LATE])
_PATIENCE = 8  # the first so many stages get half of the error rate


def next_count(count: int) -> int:
    return int(COUNTS[np.searchsorted(COUNTS, count, side="right")])


def error_share(counts: Any) -> Any:
    """The shares sum to 1 over all stages, so a study may go on past any limit."""
    place = _PATIENCE + np.searchsorted(COUNTS, counts)
    return _PATIENCE / (place * (place + 1))
