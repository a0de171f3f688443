"""Estimates from a handful of seeds. docs/statistics.md gives the reasons for each choice."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray[Any, Any]

ENOUGH_SEEDS = 10
RESAMPLES = 2000
_PLENTY = 2000  # seeds: a mean of so many is near enough normal, and resampling them is slow


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def t_quantile(freedom: Any, error_rate: float = 0.05) -> Any:
    """For a two-sided interval."""
    from scipy.special import stdtrit

    return stdtrit(freedom, 1 - error_rate / 2)


def student(values: Array) -> Estimate:
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else np.nan, np.nan, np.nan)
    margin = t_quantile(len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(float(values.mean()), values.mean() - margin, values.mean() + margin)


def mean_interval(values: Array) -> Estimate:
    """A 95% BCa bootstrap interval, widened for small samples (Hesterberg, 2015)."""
    count = len(values)
    if count < ENOUGH_SEEDS or are_identical(values):
        return student(values)  # resampling can't reach beyond the few values that it has
    if count > _PLENTY:
        return student(values)
    from scipy import special, stats

    level = 2 * special.ndtr(np.sqrt(count / (count - 1)) * t_quantile(count - 1)) - 1
    found = stats.bootstrap(
        (np.sort(values),),
        np.mean,
        n_resamples=RESAMPLES,
        batch=max(1, 2**22 // count),
        confidence_level=level,
        rng=np.random.default_rng(0),
    )
    return Estimate(float(values.mean()), *map(float, found.confidence_interval))


def interquartile_mean(values: Array) -> float:
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean()) if len(values) else np.nan


def are_identical(values: Array) -> bool:
    return len(values) > 1 and bool(np.ptp(values) <= 1e-9 * np.abs(values).max())


def highest_rate(failures: Any, trials: Any, error_rate: float = 0.05) -> Array:
    """The highest failure rate that these counts can't rule out (Clopper and Pearson, 1934)."""
    from scipy.special import betaincinv

    bound = betaincinv(failures + 1, trials - failures, 1 - error_rate)
    return np.where(failures == trials, 1.0, bound)


def is_lost_more(lost: Sequence[Any], trials: Sequence[Any], error_rate: float) -> Array:
    """Whether the second clearly loses more trials: Fisher's test, at a fifth of the error rate."""
    if not np.any(lost[1]):
        return np.zeros(np.shape(lost[1]), bool)
    from scipy.stats import hypergeom

    return hypergeom.sf(lost[1] - 1, sum(trials), sum(lost), trials[1]) < error_rate / 5


def winners_score(scores: Array) -> float:
    """What to expect of a configuration picked as best from `scores[configuration, seed]`.

    Each round picks the winner on resampled seeds, and scores it on the seeds left out.
    """
    seeds = scores.shape[1]
    rounds = max(20, min(RESAMPLES, 2**24 // max(scores.shape)))
    draws = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), rounds).T
    known, filled = ~np.isnan(scores), np.nan_to_num(scores)
    with np.errstate(invalid="ignore"):
        picked, left_out = ((filled @ w) / (known @ w) for w in (1.0 * draws, 1.0 * (draws == 0)))
    held_out = left_out[np.nan_to_num(picked, nan=-np.inf).argmax(axis=0), np.arange(rounds)]
    return float(np.nanmean(held_out)) if np.isfinite(held_out).any() else np.nan
