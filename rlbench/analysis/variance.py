"""Linear models of the configurations' mean scores, in terms of the swept keys."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rlbench.analysis import statistics
from rlbench.analysis.evidence import TINY, Contrast
from rlbench.analysis.statistics import ENOUGH_SEEDS, Array

if TYPE_CHECKING:
    from rlbench.analysis.ranking import Ranking

_MOST_ENTRIES = 2**22  # in a model's matrix
_LEAST_FREEDOM = 3


def share(ranking: "Ranking", keys: Sequence[str]) -> float:
    """Of the variance between configurations: what one key explains, or two beyond their sum.

    In a whole grid that is the usual analysis of variance. Otherwise it is its type II.
    """
    means = ranking.evidence.means
    codes, means = ranking.codes[np.isfinite(means)], means[np.isfinite(means)]
    if len(means) < 2 or (total := means.var() * len(means)) < TINY**2:
        return 0.0 if len(means) > 1 else np.nan
    if len(means) == np.prod(codes.nunique().tolist(), dtype=float):

        def between(names: Sequence[str]) -> float:
            return pd.Series(means).groupby(cells(codes, names)).transform("mean").var(ddof=0)

        found = between(keys) - sum(between([key]) for key in keys) * (len(keys) > 1)
        return max(0.0, found / means.var())
    others = [[key] for key in codes if [key] != list(keys)]
    models = _matrix(codes, others), _matrix(codes, [keys, *others])
    if models[0] is None or models[1] is None:
        return np.nan
    before, after = (((means - x @ np.linalg.lstsq(x, means)[0]) ** 2).sum() for x in models)  # type: ignore[arg-type,operator]
    return max(0.0, (before - after) / total)


def cells(codes: pd.DataFrame, keys: Sequence[str]) -> Array:
    """Numbers the combinations of these keys that occur."""
    if not keys:
        return np.zeros(len(codes), int)
    return codes.groupby(list(keys), sort=False).ngroup().to_numpy()


def _matrix(codes: pd.DataFrame, terms: Sequence[Sequence[str]]) -> Array | None:
    each = [cells(codes, keys) for keys in [[], *terms]]
    if len(codes) * sum(found.max() + 1 for found in each) > _MOST_ENTRIES:
        return None
    return np.hstack([np.c_[found] == np.arange(found.max() + 1) for found in each]).astype(float)


def fitted(
    ranking: "Ranking", keys: Sequence[str], plus: Array, minus: Array, comparisons: float
) -> Contrast:
    """Contrasts in a random sample of a grid, where few configurations differ in just one key.

    `plus` and `minus` are indexed [contrast, term, key], and hold the keys' codes. The other keys
    are allowed for by least squares. The interval covers the luck of the draw as well as that of
    the seeds (HC3 errors; MacKinnon and White, 1985).
    """
    is_used = ranking.evidence.counts >= ENOUGH_SEEDS
    found, codes = ranking.evidence.at(np.flatnonzero(is_used)), ranking.codes[is_used]
    own = codes[list(keys)].to_numpy()
    members = [(side[:, :, None] == own).all(axis=-1) for side in (plus, minus)]
    lost, trials = ([m.sum(axis=1) @ n for m in members] for n in (found.lost, found.counts))
    value = reach = np.full(len(plus), np.nan)
    error_rate = 0.05 * found.share.min(initial=1) / comparisons
    others = [[key] for key in codes if key not in keys]
    if len(codes) and (x := _matrix(codes, [keys, *others])) is not None:
        inverse = np.linalg.pinv(x, 1e-9)
        leverage, means = np.einsum("ij,ji->i", x, inverse), found.means
        own_columns = np.arange(x.shape[1]) <= cells(codes, keys).max() + 1
        sums = [(m / m.sum(axis=-1, keepdims=True).clip(1)).sum(axis=1) for m in members]
        wanted = (sums[0] - sums[1]) @ x * own_columns
        weights = wanted @ inverse
        is_known = (np.abs(weights @ x - wanted) < 1e-6).all(axis=1)
        is_known &= members[0].any(axis=-1).all(axis=1) & members[1].any(axis=-1).all(axis=1)
        is_known &= np.abs(weights) @ (leverage > 1 - 1e-6) < 1e-6  # such a fit shows no error
        residuals = (means - x @ (inverse @ means)) / (1 - leverage).clip(1e-6)
        errors = np.nan_to_num(found.scores - means[:, None])
        errors /= np.sqrt(found.counts * (found.counts - 1))[:, None]
        variance = weights**2 @ residuals**2 + ((weights @ errors) ** 2).sum(axis=1)
        # A few configurations may carry a contrast, however many there are.
        carriers = (weights**2).sum(axis=1) ** 2 / (weights**4).sum(axis=1).clip(1e-300)
        freedom = np.minimum(carriers - 1, round(len(x) - leverage.sum()))
        value = np.where(is_known & (freedom >= _LEAST_FREEDOM), weights @ means, np.nan)
        reach = statistics.t_quantile(freedom, error_rate) * np.sqrt(variance)
    ends = value - reach, value + reach
    is_lost_more = statistics.is_lost_more(  # by configuration, since another key may be the cause
        [m.sum(axis=1) @ (found.lost > 0) for m in members],
        [m.sum(axis=(1, 2)) for m in members],
        error_rate,
    )
    return Contrast(value, *ends, *ends, lost[0], lost[1], trials[0], trials[1], is_lost_more)
