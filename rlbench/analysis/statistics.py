"""Estimates from a handful of seeds. docs/statistics.md gives the reasons for each choice."""

import functools
from collections.abc import Iterator, Sequence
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


def t_quantile(freedom: Any, error_rate: Any = 0.05) -> Any:
    """For a two-sided interval."""
    from scipy.special import stdtrit

    return stdtrit(freedom, 1 - error_rate / 2)


def mean_interval(values: Array) -> Estimate:
    return Estimate(*(float(each[0]) for each in mean_intervals(values[None])))


def mean_intervals(rows: Array) -> Array:
    """The means, lows and highs of 95% intervals, one for each row. NaN stands for no value."""
    found = np.full((3, len(rows)), np.nan)
    for places, values in _by_count(rows):
        count, mean = values.shape[1], values.mean(axis=1)
        found[0, places] = mean
        if count > 1:
            margin = t_quantile(count - 1) * values.std(axis=1, ddof=1) / np.sqrt(count)
            found[1:, places] = mean - margin, mean + margin
        if ENOUGH_SEEDS <= count <= _PLENTY:  # resampling can't reach beyond a few values
            varied = np.flatnonzero(~are_identical(values))
            for some in np.split(varied, range(1024, len(varied), 1024)):
                found[1:, places[some]] = _bootstrap(values[some])
    return found


def _by_count(rows: Array) -> Iterator[tuple[Array, Array]]:
    """The rows that have equally many values, and those values in order."""
    counts, ordered = (~np.isnan(rows)).sum(axis=1), np.sort(rows, axis=1)
    for count in np.unique(counts[counts > 0]).tolist():
        yield np.flatnonzero(counts == count), ordered[counts == count, :count]


def _bootstrap(values: Array) -> Array:
    """BCa intervals (Efron, 1987), widened for small samples (Hesterberg, 2015)."""
    from scipy.special import ndtr, ndtri

    count, means = values.shape[1], values.mean(axis=1)
    errors = values - means[:, None]
    resampled = np.sort(errors @ _resamples(count), axis=1)
    tie = 1e-12 * np.abs(values).max(axis=1, keepdims=True, initial=0)
    bias = ndtri(((resampled < -tie).mean(axis=1) + (resampled <= tie).mean(axis=1)) / 2)
    acceleration = (errors**3).sum(axis=1) / (6 * (errors**2).sum(axis=1) ** 1.5)
    reach = np.sqrt(count / (count - 1)) * t_quantile(count - 1)
    ends = bias + np.array([[-reach], [reach]])
    places = (RESAMPLES - 1) * ndtr(bias + ends / (1 - acceleration * ends))
    below, rows = np.nan_to_num(places).astype(int).clip(max=RESAMPLES - 2), np.arange(len(values))
    lower, upper = resampled[rows, below], resampled[rows, below + 1]
    return means + lower + (places - below) * (upper - lower)


@functools.lru_cache(4)
def _resamples(count: int) -> Array:
    """Indexed [value, resample]: its share. Every sample of this size is resampled alike."""
    draws = np.random.default_rng(0).integers(0, count, (RESAMPLES, count))
    cells = draws * RESAMPLES + np.arange(RESAMPLES)[:, None]
    return np.bincount(cells.ravel(), minlength=draws.size).reshape(count, RESAMPLES) / count


def interquartile_means(rows: Array) -> Array:
    found = np.full(len(rows), np.nan)
    for places, values in _by_count(rows):
        cut = values.shape[1] // 4
        found[places] = values[:, cut : values.shape[1] - cut].mean(axis=1)
    return found


def medians(rows: Array) -> Array:
    found = np.full(len(rows), np.nan)
    for places, values in _by_count(rows):
        found[places] = np.median(values, axis=1)
    return found


def are_identical(rows: Array) -> Array:
    """For each row, whether it has several values and no spread."""
    spread = np.fmax.reduce(rows, axis=1) - np.fmin.reduce(rows, axis=1)
    is_narrow = spread <= 1e-9 * np.fmax.reduce(np.abs(rows), axis=1)
    return is_narrow & ((~np.isnan(rows)).sum(axis=1) > 1)


def highest_rate(failures: Any, trials: Any, error_rate: float = 0.05) -> Array:
    """The highest failure rate that these counts can't rule out (Clopper and Pearson, 1934)."""
    from scipy.special import betaincinv

    bound = betaincinv(failures + 1, trials - failures, 1 - error_rate)
    return np.where(failures == trials, 1.0, bound)


def is_lost_more(lost: Sequence[Any], trials: Sequence[Any], error_rate: Any) -> Array:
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


def margin_for(setting: float | str, best: float, worst: float) -> float:
    """The largest difference that counts as negligible, from `eval.margin`."""
    if not isinstance(setting, str):
        return setting
    if setting == "auto":  # scores far from 0 mustn't make every difference look small
        return float(f"{np.nan_to_num(min(0.05 * abs(best), 0.2 * (best - worst))):.2g}")
    return float(f"{np.nan_to_num(float(setting[:-1]) / 100 * abs(best)):.2g}")
