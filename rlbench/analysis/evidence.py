"""What each configuration's seeds show, and what one set of configurations shows against another.

docs/statistics.md gives the reasons for each choice.
"""

from typing import Any, NamedTuple

import numpy as np

from rlbench.analysis import stages, statistics
from rlbench.analysis.statistics import Array

LOST = ("failed", "diverged")
TINY = 1e-9  # returns are rounded to this


class Evidence(NamedTuple):
    """Each array starts with the same axes, the last of which runs over configurations."""

    scores: Array  # [..., seed]; NaN where there is none. A lost trial has the task's worst
    lost: Array  # trials that failed or diverged
    skew: Array  # the standard error to add below the mean, since a few seeds failed badly
    rise: Array  # with seeds=auto, the same above the mean, since a few did far better
    unseen: Array  # how far a failure too rare to be in the sample could lower the mean
    share: Array  # of the error rate: 1, or with seeds=auto that of the stage reached

    @classmethod
    def of(
        cls, scores: Array, is_lost: Array, floors: Array, is_staged: bool = False
    ) -> "Evidence":
        """`floors` is what a failed seed might score, or NaN where the scores are exact."""
        scores = np.where(is_lost, np.fmin.reduce(scores, axis=None), scores)
        counts = np.isfinite(scores).sum(axis=1)
        rows, ordered = np.arange(len(scores)), np.sort(scores, axis=1)
        lower, upper = ordered[rows, counts // 4], ordered[rows, counts - 1 - counts // 4]
        skew = _outlier_error(scores, lower, upper)
        rise = _outlier_error(-scores, -upper, -lower) if is_staged else 0 * skew
        # Where most seeds score the same, their spread says nothing of the risk.
        with np.errstate(invalid="ignore"):
            reach = (lower - floors).clip(0) * (upper - lower < TINY)
        unseen = np.nan_to_num(reach * statistics.highest_rate(0, counts))
        share = stages.error_share(counts) if is_staged else np.ones(len(counts))
        return cls(scores, is_lost.sum(axis=1), skew, rise, unseen, share)

    @property
    def counts(self) -> Array:
        return np.isfinite(self.scores).sum(axis=-1)

    @property
    def means(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.nansum(self.scores, axis=-1) / self.counts

    def at(self, places: Any) -> "Evidence":
        """Place −1 stands for a configuration that wasn't run."""
        is_absent = np.asarray(places) < 0
        scores = np.where(is_absent[..., None], np.nan, self.scores[places])
        return Evidence(scores, *(np.where(is_absent, 0, each[places]) for each in self[1:]))


@np.errstate(invalid="ignore", divide="ignore")
def _outlier_error(scores: Array, lower: Array, upper: Array) -> Array:
    """Scores far below the quartiles may be more common than they were in the sample."""
    counts, is_far = (
        np.isfinite(scores).sum(axis=1),
        scores < np.c_[lower - 3 * (upper - lower) - TINY],
    )
    outliers = is_far.sum(axis=1)
    depth = lower - np.where(is_far, scores, 0).sum(axis=1) / outliers
    rate, most = outliers / counts, statistics.highest_rate(outliers, counts, 0.025)
    shortfall = ((most - rate) / 1.96) ** 2 - rate * (1 - rate) / (counts - 1)
    return np.nan_to_num(depth * np.sqrt(shortfall.clip(0)))


class Contrast(NamedTuple):
    """The first minus the second, averaged over the configurations that both have."""

    value: Any
    low: Any
    high: Any
    safe_low: Any  # these two also allow for failures that weren't seen
    safe_high: Any
    first_lost: Any
    second_lost: Any
    first_trials: Any
    second_trials: Any
    second_is_lost_more: Any

    @property
    def is_fair(self) -> Array:
        """Whether the first lost no larger a share of its trials, so survival can't flatter it."""
        return self.first_lost * self.second_trials <= self.second_lost * self.first_trials

    @property
    def first_is_better(self) -> Array:
        return self.second_is_lost_more | (self.is_fair & (self.safe_low > TINY))

    @property
    def bounds(self) -> tuple[Any, Any]:
        """To hold against a margin. No seeds rule out every rare failure, so plenty must do."""
        is_plenty = np.minimum(self.first_trials, self.second_trials) >= stages.PLENTY
        return (
            np.where(is_plenty, self.low, self.safe_low),
            np.where(is_plenty, self.high, self.safe_high),
        )

    def is_within(self, margin: float) -> Array:
        low, high = self.bounds
        is_whole = self.first_lost + self.second_lost == 0
        return is_whole & (low >= -margin - TINY) & (high <= margin + TINY)

    def pick(self, at: Any) -> "Contrast":
        return Contrast(*(np.asarray(field)[at] for field in self))

    def times(self, factor: float) -> "Contrast":
        return Contrast._make([*(factor * field for field in self[:5]), *self[5:]])


def contrast(
    first: Evidence, second: Evidence, comparisons: float = 1, fewest: int = 1
) -> Contrast:
    """The interval holds for all the comparisons at once (Bonferroni).

    Errors are summed within each seed. That is the paired t interval where the two share their
    seeds, Welch's where they share none, and right for anything between.
    """
    sides, counts = (first, second), (first.counts, second.counts)
    least = np.minimum(*counts)
    used = (least >= fewest) & ((first.lost < counts[0]) | (second.lost < counts[1]))
    share = np.where(used, np.maximum(first.share, second.share), 1).min(axis=-1)
    error_rate = 0.05 * share / comparisons
    with np.errstate(invalid="ignore", divide="ignore"):
        weights = used / used.sum(axis=-1, keepdims=True)
        means, errors = [], []
        for side, count in zip(sides, counts, strict=True):
            mean = np.nansum(side.scores, axis=-1) / count.clip(1)
            shares = (weights / np.sqrt(count * (count - 1)).clip(1))[..., None]
            means.append((weights * mean).sum(axis=-1))
            errors.append(np.nansum(shares * (side.scores - mean[..., None]), axis=-2))
        value, variance = means[0] - means[1], ((errors[0] - errors[1]) ** 2).sum(axis=-1)
        freedom = np.where(used, least, np.inf).min(axis=-1) - 1
        reach = statistics.t_quantile(freedom, error_rate)
    below, above = (
        reach * np.sqrt(variance + (weights**2 * (side.skew**2 + other.rise**2)).sum(axis=-1))
        for side, other in (sides, sides[::-1])
    )
    # Each configuration has seeds of its own to show a failure in.
    risks = [(weights**2 * side.unseen).sum(axis=-1) for side in sides]
    lost = [(used * side.lost).sum(axis=-1) for side in sides]
    trials = [(used * count).sum(axis=-1) for count in counts]
    return Contrast(
        value,
        value - below,
        value + above,
        value - below - risks[0],
        value + above + risks[1],
        lost[0],
        lost[1],
        trials[0],
        trials[1],
        statistics.is_lost_more(lost, trials, error_rate),
    )


def pairs(count: int) -> int:
    """Any pair might have come out as best against another, so all of them count."""
    return max(1, count * (count - 1) // 2)
