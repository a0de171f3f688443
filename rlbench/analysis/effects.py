"""The answer to "does this setting matter?", for one swept key.

Two of its values are compared only where all the other keys are equal.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from rlbench.analysis.evidence import LOST, TINY, Contrast, contrast, pairs
from rlbench.analysis.statistics import ENOUGH_SEEDS, Array
from rlbench.analysis.wording import number, span, unseen_failures

if TYPE_CHECKING:
    from rlbench.analysis.ranking import Ranking

_OUTCOMES = [
    "status",
    "steps",
    "episodes",
    "eval_return",
    "eval_length",
    "train_return",
    "interim_return",
]
_MOST_LEADERS = 30  # values that are each compared with all the others


class _Pair(NamedTuple):
    first: Any
    second: Any
    gap: Contrast


@dataclass(frozen=True)
class Effect:
    ranking: "Ranking"
    key: str

    @cached_property
    def values(self) -> list[Any]:
        return ordered(self.ranking.results[self.key])

    @cached_property
    def _places(self) -> Array:
        """Rows of the ranking, by this key's value and the other keys' combination; else −1."""
        table = self.ranking.table
        others = [key for key in self.ranking.keys if key != self.key]
        columns = np.zeros(len(table), int)
        if others:
            columns = table.groupby(others, sort=False, dropna=False).ngroup().to_numpy()
        places = np.full((len(self.values), columns.max() + 1), -1)
        places[pd.Index(self.values).get_indexer(table[self.key]), columns] = table.index
        return places

    @property
    def is_confounded(self) -> bool:
        return bool(((self._places >= 0).sum(axis=0) < 2).all())

    @cached_property
    def by_seed(self) -> Array:
        """Indexed [value, seed]: the score, averaged over the combinations that all values have.

        NaN for a value that lost trials in any of them.
        """
        found = self.ranking.evidence.at(self._places)
        is_shared = (self._places >= 0).all(axis=0) & (found.lost == 0).any(axis=0)
        scores = np.where(found.lost[..., None] > 0, np.nan, found.scores)[:, is_shared]
        return scores.mean(axis=1) if is_shared.any() else found.scores[:, 0] * np.nan

    @cached_property
    def changed_nothing(self) -> bool:
        """Whether trials that differ only in this key all came out the same."""
        results = self.ranking.results
        ended = results[results["status"] != "stopped"]
        others = ["seed", *(key for key in self.ranking.keys if key != self.key)]
        outcomes = [column for column in _OUTCOMES if column in ended]
        settings = len(ended.drop_duplicates(others))
        is_complete = len(ended) == settings * len(self.values) > settings
        is_same = len(ended.drop_duplicates([*others, *outcomes])) == settings
        return is_complete and is_same and bool(ended["eval_return"].notna().any())

    @cached_property
    def _gaps(self) -> tuple[list[int], Contrast]:
        """Each leading value against each value. The error rate covers all the swept keys."""
        evidence, places = self.ranking.evidence, self._places
        count = pairs(len(places)) * len(self.ranking.effects)
        ranks = np.ma.masked_less(places, 0).mean(axis=1)
        leaders = np.argsort(ranks, kind="stable")[:_MOST_LEADERS].tolist()
        everyone = evidence.at(places)
        each = [contrast(evidence.at(places[i]), everyone, count, ENOUGH_SEEDS) for i in leaders]
        return leaders, Contrast(*map(np.array, zip(*each, strict=True)))

    def _largest(self, allowed: Array, size: Array) -> _Pair | None:
        leaders, gaps = self._gaps
        allowed = allowed & np.isfinite(size) & (np.c_[leaders] != np.arange(len(self.values)))
        if not allowed.any():
            return None
        at = np.unravel_index(np.where(allowed, size, -np.inf).argmax(), size.shape)
        gap = Contrast(*(field[at] for field in gaps))
        return _Pair(self.values[leaders[at[0]]], self.values[at[1]], gap)

    @cached_property
    def sentence(self) -> str:
        is_alone = all(each.column not in (self.key, None) for each in self.ranking.differences)
        others = "" if is_alone else " The settings that differ with it have their part in that."
        return (self.finding or f"Too few seeds to say whether {self.key} matters.") + others

    @cached_property
    def finding(self) -> str:
        """Empty if there are too few seeds for one."""
        key, gaps = self.key, self._gaps[1]
        averaged = " on average" if self._places.shape[1] > 1 else ""
        if self.changed_nothing:
            return f"{key} changed nothing: all its values gave identical results."
        if pair := self._largest(gaps.second_is_lost_more, gaps.second_lost - gaps.first_lost):
            return f"{key} matters: {self._losses(pair)}."
        if pair := self._largest(gaps.is_fair & (gaps.safe_low > TINY), gaps.value):
            reverse = self._local_lead(pair.second)
            return f"{key} matters: {_lead(pair)}{averaged}.{f' But {reverse}.' * bool(reverse)}"
        if pair := self._largest(gaps.is_fair & (gaps.low > TINY), gaps.value):
            return (
                f"{key} changes the usual result: {pair.first} scored {number(pair.gap.value)} "
                f"more than {pair.second}. Rare failures could undo that, and "
                f"{unseen_failures(pair.gap.first_trials)}."
            )
        if pair := self._largest(~gaps.is_fair & (gaps.low > TINY), gaps.value):
            return (
                f"No clear effect of {key}: {pair.first} scores more than {pair.second} when it "
                f"finishes, but {self._losses(pair)}."
            )
        if local := self._local_lead():
            return f"{key} matters, depending on the other settings: {local}."
        if pair := self._largest(gaps.first_lost + gaps.second_lost > 0, gaps.second_lost):
            return f"No clear effect of {key}, and no bound on it: {self._losses(pair)}."
        if pair := self._largest(np.isfinite(gaps.value), gaps.safe_high):
            return (
                f"No clear effect of {key}, though it may be as large as "
                f"{number(pair.gap.safe_high)}{averaged}."
            )
        if self.ranking.has_enough:
            return f"Nothing finished in which to compare the values of {key}."
        return ""

    def _local_lead(self, leader: Any = None) -> str:
        """Opposite effects cancel in an average, so a fifth of the error rate is spent here."""
        ranking, places = self.ranking, self._places[..., None]
        if places.shape[1] == 1:
            return ""
        count = 5 * pairs(len(places)) * places.shape[1] * len(ranking.effects)
        best = np.ma.masked_less(places, 0).min(axis=0).filled(-1)  # in each combination
        gaps = contrast(ranking.evidence.at(best), ranking.evidence.at(places), count, ENOUGH_SEEDS)
        leads = np.where(gaps.is_fair & (gaps.safe_low > TINY), gaps.value, 0)
        if leader is not None:
            leads *= ranking.table[self.key].to_numpy()[best[:, 0]] == leader
        at = np.unravel_index(leads.argmax(), leads.shape)
        if not leads[at]:
            return ""
        row = ranking.table.iloc[[best[at[1], 0]]].to_dict("records")[0]
        where = " ".join(f"{key}={row[key]}" for key in ranking.keys if key != self.key)
        pair = _Pair(row[self.key], self.values[at[0]], Contrast(*(field[at] for field in gaps)))
        return f"with {where}, {_lead(pair)}"

    def _losses(self, pair: _Pair) -> str:
        how = " or ".join(s for s in LOST[::-1] if (self.ranking.results["status"] == s).any())
        gap = pair.gap
        return (
            f"{gap.second_lost} of {gap.second_trials} trials {how} with {pair.second}, "
            f"and {gap.first_lost} of {gap.first_trials} with {pair.first}"
        )


def _lead(pair: _Pair) -> str:
    gap = pair.gap
    lost = ", counting each lost trial as the worst that finished" if gap.second_lost else ""
    more = f"{number(gap.value)} more than {pair.second}"
    return f"{pair.first} scores {more} ({span(gap.safe_low, gap.safe_high)}){lost}"


def ordered(values: pd.Series) -> list[Any]:
    """Numbers in order; anything else as the user listed it."""
    distinct = list(dict.fromkeys(values.tolist()))
    return sorted(distinct) if all(isinstance(v, int | float) for v in distinct) else distinct
