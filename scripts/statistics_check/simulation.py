"""Studies with known true means, judged as rlbench judges real ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlbench.analysis import doubts
from rlbench.analysis.ranking import Ranking
from rlbench.config.schema import FIRST_STAGE

MOST_SEEDS = 1000

Noise = Callable[[np.random.Generator], np.ndarray]
"""A score for each seed, with a mean of 0."""


def normal(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(size=MOST_SEEDS)


def long_above(rng: np.random.Generator) -> np.ndarray:
    return (rng.lognormal(size=MOST_SEEDS) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))


def long_below(rng: np.random.Generator) -> np.ndarray:
    return -long_above(rng)


def failing(rate: float, depth: float = 40) -> Noise:
    return lambda rng: normal(rng) - depth * ((rng.random(MOST_SEEDS) < rate) - rate)


class Case(NamedTuple):
    means: list[float]
    noises: list[Noise]
    margin: float = 0.25

    def draw(self, study: int) -> np.ndarray:
        rng = np.random.default_rng(study)
        return np.array([m + noise(rng) for m, noise in zip(self.means, self.noises, strict=True)])


CASES = {
    "Two alike, normal": Case([0, 0], [normal] * 2),
    "Six alike, normal": Case([0] * 6, [normal] * 6),
    "Two just over the margin apart, normal": Case([0.26, 0], [normal] * 2),
    "Two alike, skewed the same way": Case([0, 0], [long_below] * 2),
    "Two alike, skewed opposite ways": Case([0, 0], [long_below, long_above]),
    "Two apart, skewed opposite ways": Case([0, 0.26], [long_below, long_above]),
    "Two alike, both failing on 1 seed in 20": Case([0, 0], [failing(0.05)] * 2, 1),
    "Two alike, one failing on 1 seed in 10": Case([0, 0], [failing(0.1), normal], 1),
    "Two alike, one failing on 1 seed in 20": Case([0, 0], [failing(0.05), normal], 1),
    "The same but for one's failures, 1 in 20": Case([-2, 0], [failing(0.05), normal], 1),
    "Two alike, one failing on 1 seed in 50": Case([0, 0], [failing(0.02, 100), normal], 1),
    "Two alike, one excelling on 1 seed in 10": Case([0, 0], [failing(0.1, -40), normal], 1),
}
SWEEPS = {
    "Two, 0.5 apart": Case([0.5, 0], [normal] * 2),
    "Five, each 0.5 below the last": Case(list(-0.5 * np.arange(5)), [normal] * 5),
    "20, each 0.5 below the last": Case(list(-0.5 * np.arange(20)), [normal] * 20),
    "20, with 4 rivals 0.5 below the best, and 15 at 2": Case(
        [0] + [-0.5] * 4 + [-2] * 15, [normal] * 20
    ),
    "20, with 19 alike and 0.5 below the best": Case([0.5] + [0] * 19, [normal] * 20),
}


def ranking(scores: np.ndarray, counts: np.ndarray, margin: float, is_staged: bool) -> Ranking:
    configuration, seed = np.nonzero(np.arange(scores.shape[1]) < np.c_[counts])
    trials = {"configuration": configuration, "key": configuration, "seed": seed, "trial": 0}
    results = trials | {
        "status": "finished",
        "steps": 1,
        "eval_return": scores[configuration, seed],
    }
    return Ranking(pd.DataFrame(results), ["key"], margin_setting=margin, is_staged=is_staged)


def staged(scores: np.ndarray, margin: float) -> Ranking:
    counts = np.full(len(scores), FIRST_STAGE)
    while True:
        found = ranking(scores, counts, margin, is_staged=True)
        doubt = doubts.of_ranking(found)
        if not (wanted := doubt.next_stage(MOST_SEEDS) if doubt else {}):
            return found
        counts[list(wanted)] = list(wanted.values())


def is_wrong(found: Ranking, case: Case) -> bool:
    """If any that it calls clearly worse isn't, or any that it calls equal isn't."""
    truth = np.array(case.means)[found.table["configuration"]]
    gaps = truth[0] - truth
    wrongly_worse = found.gaps.first_is_better & (gaps <= 0)
    return bool((wrongly_worse | (found.is_equal & (np.abs(gaps) > case.margin))).any())
