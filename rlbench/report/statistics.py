"""Estimates from a handful of seeds. docs/statistics.md gives the reasons for each choice."""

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


def _around(value: float, error: float, freedom: float, error_rate: float) -> Estimate:
    margin = float(t_quantile(freedom, error_rate) * error) if error else 0.0
    return Estimate(value, value - margin, value + margin)


def student(values: Array, error_rate: float = 0.05) -> Estimate:
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else np.nan, np.nan, np.nan)
    error = values.std(ddof=1) / np.sqrt(len(values))
    return _around(float(values.mean()), error, len(values) - 1, error_rate)


def mean_interval(values: Array) -> Estimate:
    """A 95% BCa bootstrap interval, widened for small samples (Hesterberg, 2015)."""
    count = len(values)
    if count < ENOUGH_SEEDS or np.ptp(values) <= 1e-9 * np.abs(values).max():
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


def difference(first: Array, second: Array, comparisons: int = 1) -> Estimate:
    """first − second, with an interval that holds for all the comparisons at once (Bonferroni).

    Both have a place for each seed, NaN where it is missing. Shared seeds are paired.
    """
    error_rate = 0.05 / comparisons
    paired = (first - second)[~np.isnan(first - second)]
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    if len(paired) == min(len(first), len(second)):
        return student(paired, error_rate)
    value = float(first.mean() - second.mean())
    if min(len(first), len(second)) < 2:
        return Estimate(value, np.nan, np.nan)
    error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return _around(value, error, min(len(first), len(second)) - 1, error_rate)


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
