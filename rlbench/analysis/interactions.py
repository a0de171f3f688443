"""Whether the effect of one swept key depends on the value of another.

That is a difference of differences: two values of one key, compared at two values of the other.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rlbench.analysis import variance
from rlbench.analysis.effects import MATTERS, NEGLIGIBLE, UNCLEAR, Judgement
from rlbench.analysis.evidence import TINY, Contrast, contrast, pairs
from rlbench.analysis.statistics import ENOUGH_SEEDS, Array
from rlbench.analysis.wording import with_span, within

if TYPE_CHECKING:
    from rlbench.analysis.ranking import Ranking

_MOST_VALUES = 12  # of each key: those that depart most from a plain sum
_MOST_SCORES = 2**21  # in all the contrasts of one pair of keys


@dataclass(frozen=True)
class Interaction:
    ranking: "Ranking"
    keys: tuple[str, str]  # the weaker one first, since its effect is the one described

    @property
    def key(self) -> str:
        return " × ".join(key for key in self.ranking.factors if key in self.keys)

    @cached_property
    def share(self) -> float:
        return variance.share(self.ranking, self.keys)

    @property
    def verdict(self) -> str:
        return self.judgement.verdict

    @cached_property
    def _places(self) -> Array:
        """As the ranking's, without the configurations that have no fair mean."""
        found, places = self.ranking.evidence, self.ranking.places(self.keys)
        is_sound = (found.lost == 0) & (found.counts >= ENOUGH_SEEDS)
        return np.where((places >= 0) & is_sound[places], places, -1)

    @cached_property
    def _means(self) -> np.ma.MaskedArray:
        return np.ma.array(self.ranking.evidence.means[self._places], mask=self._places < 0)

    @cached_property
    def _corners(self) -> Array:
        """Indexed [contrast, corner, key], largest first: two corners, minus the other two."""
        means = self._means.mean(axis=2)
        odd = abs(means - means.mean(axis=0) - means.mean(axis=1)[:, None] + means.mean()).filled(0)
        rows, columns = (np.argsort(-odd.max(axis=a), kind="stable")[:_MOST_VALUES] for a in (1, 0))
        both = itertools.product(*(itertools.combinations(each, 2) for each in (rows, columns)))
        corners = np.array([[(a, c), (b, d), (b, c), (a, d)] for (a, b), (c, d) in both])
        sizes = means.filled(np.nan)[corners[..., 0], corners[..., 1]] @ [1, 1, -1, -1]
        corners = np.where(np.c_[sizes < 0][..., None], corners[:, [2, 3, 0, 1]], corners)
        each = 4 * self._places.shape[2] * self.ranking.evidence.scores.shape[1]
        return corners[np.argsort(-np.abs(sizes), kind="stable")[: max(8, _MOST_SCORES // each)]]

    @property
    def _count(self) -> int:
        return pairs(self._places.shape[0]) * pairs(self._places.shape[1])

    @cached_property
    def _cells(self) -> Array:
        """Indexed [contrast, corner, combination of the other keys]: rows of the ranking."""
        cells = self._places[self._corners[..., 0], self._corners[..., 1]]
        is_whole = (cells >= 0).all(axis=1, keepdims=True) | self.ranking.is_sample
        return np.where(is_whole, cells, -1)

    @cached_property
    def _gaps(self) -> Contrast:
        ranking = self.ranking
        count = self._count * len(ranking.interactions) * ranking.questions
        if ranking.is_sample:
            plus, minus = np.split(self._corners, 2, axis=1)
            return variance.fitted(ranking, self.keys, plus, minus, count)
        first, second = np.split(self._cells.reshape(len(self._cells), -1), 2, axis=1)
        return contrast(ranking.evidence.at(first), ranking.evidence.at(second), count).times(2)

    @cached_property
    def judgement(self) -> Judgement:
        gaps, margin = self._gaps, self.ranking.margin
        if not np.isfinite(gaps.value).any():
            return Judgement(UNCLEAR, "")
        is_within = gaps.is_within(margin)
        is_clear = (gaps.safe_low > TINY) & ~is_within
        if is_clear.any():
            at = int(np.where(is_clear, gaps.value, -np.inf).argmax())
            return Judgement.of(MATTERS, self._words(at), gaps.pick(at))
        is_whole = len(is_within) == self._count and not self.ranking.evidence.lost.any()
        verdict = NEGLIGIBLE if is_whole and is_within.all() else UNCLEAR
        return Judgement.of(verdict, "", gaps.pick(np.nanargmax(gaps.bounds[1])))

    def _words(self, at: int) -> str:
        (key, other), gap, levels = self.keys, self._gaps.pick(at), self.ranking.levels
        cells, [(a, c), (b, d), *_] = self._cells[at], self._corners[at]
        means = np.ma.array(self.ranking.evidence.means[cells], mask=cells < 0).mean(axis=1)
        middle = (means[0] - means[2] + means[3] - means[1]) / 2
        large, small = middle + gap.value / 2, middle - gap.value / 2
        if middle < 0:  # the larger effect goes first, the right way up
            a, b, c, d, large, small = b, a, d, c, -small, -large
        sign = "more" if small > 0 else "less"
        is_only = abs(small) <= self.ranking.margin < large
        lead = f"{key} matters with {other}={levels[other][c]}, but hardly with {levels[other][d]}"
        lead = lead if is_only else f"The effect of {key} depends on {other}"
        more, less = (within(x, gap.safe_low, gap.safe_high) for x in (large, abs(small)))
        other_gap = f"{less} {sign}" if less.strip("0.") else "about the same"
        return (
            f"{lead}: {levels[key][a]} scores {more} more than {levels[key][b]} with "
            f"{other}={levels[other][c]}, and {other_gap} with {levels[other][d]}. "
            f"The two differ by {with_span(gap.value, gap.safe_low, gap.safe_high)}."
        )
