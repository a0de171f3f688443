"""Asks Optuna's tree-structured Parzen estimator what to try next."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna import distributions

from rlbench.config.search import Dimension

Point = dict[str, Any]
"""A value for each key of a space; for a list of choices, its place in the list."""

_AT_RANDOM = 8  # candidates, before the estimator takes over


def proposals(
    space: Mapping[str, Dimension], tried: Sequence[Point], ranks: Sequence[int], seed: int
) -> Iterator[Point]:
    """Depends only on its arguments, so a resumed search goes the way that it would have gone.

    The estimator needs only an order, and ranks also place the candidates that diverged.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    stream = int(np.random.SeedSequence([seed, len(tried)]).generate_state(1)[0])
    sampler = optuna.samplers.TPESampler(seed=stream, n_startup_trials=_AT_RANDOM)
    study = optuna.create_study(sampler=sampler, direction="minimize")
    wanted = {key: _distribution(dimension) for key, dimension in space.items()}
    for point, rank in zip(tried, ranks, strict=True):
        study.enqueue_trial(point)
        study.tell(study.ask(wanted), rank)
    while True:
        yield study.ask(wanted).params


def values_at(space: Mapping[str, Dimension], point: Point) -> dict[str, Any]:
    """Three digits, of a value and of its interval's width, are more than a search tells apart."""

    def value(dimension: Dimension, at: Any) -> Any:
        if "choices" in dimension:
            return dimension["choices"][at]
        low, high = dimension["low"], dimension["high"]
        digits = 2 - math.floor(math.log10(min(abs(at) or math.inf, high - low)))
        return min(max(round(at, digits), low), high)

    return {key: value(dimension, point[key]) for key, dimension in space.items()}


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if "choices" not in dimension:
        is_whole = isinstance(dimension["low"], int)
        kind: Any = distributions.IntDistribution if is_whole else distributions.FloatDistribution
        return kind(**dimension)
    choices = dimension["choices"]
    if all(type(choice) in (int, float) for choice in choices) and choices == sorted(choices):
        return distributions.IntDistribution(0, len(choices) - 1)  # neighbours are alike
    return distributions.CategoricalDistribution(range(len(choices)))
