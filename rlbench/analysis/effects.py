"""The answer to "does this setting matter?", for one swept key.

Two of its values are compared only where all the other keys are equal.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from rlbench.analysis import variance
from rlbench.analysis.evidence import LOST, TINY, Contrast, contrast, pairs
from rlbench.analysis.statistics import ENOUGH_SEEDS, Array
from rlbench.analysis.wording import number, span, unseen_failures, within

if TYPE_CHECKING:
    from rlbench.analysis.ranking import Ranking

MATTERS, NEGLIGIBLE, UNCLEAR = "matters", "negligible", "unclear"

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


class Judgement(NamedTuple):
    verdict: str
    sentence: str  # empty if there are too few seeds for one
    difference: float = np.nan  # the one that decided the verdict, and its interval
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, verdict: str, sentence: str, gap: Contrast) -> "Judgement":
        low, high = gap.bounds if verdict == NEGLIGIBLE else (gap.safe_low, gap.safe_high)
        return cls(verdict, sentence, float(gap.value), float(low), float(high))


class _Pair(NamedTuple):
    first: Any
    second: Any
    gap: Contrast
    where: str = ""  # the other keys' values, unless it is an average over them


@dataclass(frozen=True)
class Effect:
    ranking: "Ranking"
    key: str

    @property
    def values(self) -> list[Any]:
        return self.ranking.levels[self.key]

    @cached_property
    def share(self) -> float:
        return variance.share(self.ranking, [self.key])

    @cached_property
    def _places(self) -> Array:
        return self.ranking.places([self.key])

    @property
    def is_confounded(self) -> bool:
        return not self.ranking.is_sample and bool(((self._places >= 0).sum(axis=0) < 2).all())

    @cached_property
    def by_seed(self) -> Array:
        """Indexed [value, seed]: the score, averaged over the combinations that all values have.

        NaN for a value that lost trials in any of them. In a random sample, each value is averaged
        over its own combinations.
        """
        found, is_run = self.ranking.evidence.at(self._places), self._places >= 0
        is_shared = is_run.all(axis=0) & (found.lost == 0).any(axis=0)
        weights = (is_run if self.ranking.is_sample else is_run & is_shared)[..., None]
        scores = np.where(found.lost[..., None] > 0, np.nan, found.scores)
        with np.errstate(invalid="ignore"):
            return np.where(weights, scores, 0).sum(axis=1) / weights.sum(axis=1)

    @cached_property
    def changed_nothing(self) -> bool:
        """Whether trials that differ only in this key all came out the same."""
        ranking, results = self.ranking, self.ranking.results
        ended = results[results["status"] != "stopped"]
        others = ["seed", *(key for key in ranking.keys if key not in ranking.factors[self.key])]
        outcomes = [column for column in (*_OUTCOMES, ranking.metric) if column in ended]
        settings = len(ended.drop_duplicates(others))
        is_complete = len(ended) == settings * len(self.values) > settings
        is_same = len(ended.drop_duplicates([*others, *outcomes])) == settings
        return is_complete and is_same and bool(ranking.table["seeds"].any())

    @cached_property
    def _gaps(self) -> tuple[list[int], Contrast]:
        """Each leading value against each value. The error rate covers all the swept keys."""
        evidence, places = self.ranking.evidence, self._places
        count = pairs(len(places)) * self.ranking.questions
        ranks = np.ma.masked_less(places, 0).mean(axis=1)
        leaders = np.argsort(ranks, kind="stable")[:_MOST_LEADERS].tolist()
        if self.ranking.is_sample:
            plus, minus = np.meshgrid(leaders, np.arange(len(places)), indexing="ij")
            sides = plus.reshape(-1, 1, 1), minus.reshape(-1, 1, 1)
            found = variance.fitted(self.ranking, [self.key], *sides, count)
            return leaders, Contrast(*(np.reshape(field, plus.shape) for field in found))
        everyone = evidence.at(places)
        each = [contrast(evidence.at(places[i]), everyone, count, ENOUGH_SEEDS) for i in leaders]
        return leaders, Contrast(*map(np.array, zip(*each, strict=True)))

    @property
    def _is_pair(self) -> Array:
        return np.c_[self._gaps[0]] != np.arange(len(self.values))

    def _largest(self, allowed: Array, size: Array) -> _Pair | None:
        leaders, gaps = self._gaps
        if not (allowed := allowed & np.isfinite(size) & self._is_pair).any():
            return None
        at = np.unravel_index(np.where(allowed, size, -np.inf).argmax(), size.shape)
        return _Pair(self.values[leaders[at[0]]], self.values[at[1]], gaps.pick(at))

    @property
    def verdict(self) -> str:
        return self.judgement.verdict

    @cached_property
    def sentence(self) -> str:
        own = (*self.ranking.factors[self.key], None)
        is_alone = all(each.column not in own for each in self.ranking.differences)
        others = "" if is_alone else " The settings that differ with it have their part in that."
        said = self.judgement.sentence
        return (said or f"Too few seeds to say whether {self.key} matters.") + others

    @cached_property
    def judgement(self) -> Judgement:
        key, gaps = self.key, self._gaps[1]
        if self.changed_nothing:
            said = f"{key} changed nothing: all its values gave identical results."
            return Judgement(NEGLIGIBLE, said, 0, 0, 0)
        if pair := self._largest(gaps.second_is_lost_more, gaps.second_lost - gaps.first_lost):
            return Judgement(MATTERS, f"{key} matters: {self._losses(pair)}.")
        is_small = (gaps.is_within(self.ranking.margin) | ~self._is_pair).all()
        return self._small_on_average() if is_small else self._not_small()

    @property
    def _averaged(self) -> str:
        return " on average" if self._places.shape[1] > 1 else ""

    def _small_on_average(self) -> Judgement:
        key, gaps, margin = self.key, self._gaps[1], self.ranking.margin
        if (local := self._local_lead()) and local.gap.value > margin:
            return self._depending(local)
        pair = self._largest(gaps.value >= 0, gaps.bounds[1])
        assert pair is not None
        if any(key in each.keys and each.verdict == MATTERS for each in self.ranking.interactions):
            said = f"{key} makes little difference on average, but that hides an interaction."
            return Judgement.of(UNCLEAR, said, pair.gap)
        most = within(*map(float, (pair.gap.bounds[1], *pair.gap.bounds)))
        said = (
            f"{key} is negligible: its values differ by at most {most}"
            f"{self._averaged}, which is within the margin of {number(margin)}."
        )
        if lead := self._largest(gaps.safe_low > TINY, gaps.value):
            said += f" Still, {_lead(lead)}."
        elif not gaps.safe_high[self._is_pair].max() <= margin + TINY:
            said += f" Note that {unseen_failures(pair.gap.first_trials)}."
        return Judgement.of(NEGLIGIBLE, said, pair.gap)

    def _not_small(self) -> Judgement:
        key, gaps = self.key, self._gaps[1]
        if pair := self._largest(gaps.is_fair & (gaps.safe_low > TINY), gaps.value):
            reverse = self._local_lead(pair.second)
            but = f" But {_lead(reverse)}." if reverse else ""
            return Judgement.of(
                MATTERS, f"{key} matters: {_lead(pair)}{self._averaged}.{but}", pair.gap
            )
        if local := self._local_lead():
            return self._depending(local)
        if pair := self._largest(gaps.is_fair & (gaps.low > TINY), gaps.value):
            said = (
                f"{key} changes the usual result: {pair.first} scored {within(*pair.gap[:3])} "
                f"more than {pair.second}. Rare failures could undo that, and "
                f"{unseen_failures(pair.gap.first_trials)}."
            )
        elif pair := self._largest(~gaps.is_fair & (gaps.low > TINY), gaps.value):
            said = (
                f"No clear effect of {key}: {pair.first} scores more than {pair.second} when it "
                f"finishes, but {self._losses(pair)}."
            )
        elif pair := self._largest(gaps.first_lost + gaps.second_lost > 0, gaps.second_lost):
            said = f"No clear effect of {key}, and no bound on it: {self._losses(pair)}."
            return Judgement(UNCLEAR, said)
        elif pair := self._largest(np.isfinite(gaps.value), gaps.safe_high):
            most = within(pair.gap.safe_high, pair.gap.safe_low, pair.gap.safe_high)
            said = f"No clear effect of {key}, though it may be as large as {most}{self._averaged}."
        else:
            lack = (
                "Too few configurations were drawn"
                if self.ranking.is_sample
                else "Nothing finished in which"
            )
            return Judgement(
                UNCLEAR, f"{lack} to compare the values of {key}." * self.ranking.has_enough
            )
        return Judgement.of(UNCLEAR, said, pair.gap)

    def _depending(self, local: _Pair) -> Judgement:
        said = f"{self.key} matters, depending on the other settings: {_lead(local)}."
        return Judgement.of(MATTERS, said, local.gap)

    def _local_lead(self, leader: Any = None) -> _Pair | None:
        """Opposite effects cancel in an average, so a fifth of the error rate is spent here."""
        ranking, places = self.ranking, self._places[..., None]
        if places.shape[1] == 1:
            return None
        count = 5 * pairs(len(places)) * places.shape[1] * len(ranking.effects)
        best = np.ma.masked_less(places, 0).min(axis=0).filled(-1)  # in each combination
        gaps = contrast(ranking.evidence.at(best), ranking.evidence.at(places), count, ENOUGH_SEEDS)
        leads = np.where(gaps.is_fair & (gaps.safe_low > TINY), gaps.value, 0)
        codes = ranking.codes.iloc[best[:, 0]]
        if leader is not None:
            leads *= codes[self.key].to_numpy() == self.values.index(leader)
        at = np.unravel_index(leads.argmax(), leads.shape)
        if not leads[at]:
            return None
        row = {key: ranking.levels[key][code] for key, code in codes.iloc[at[1]].items()}
        where = " ".join(f"{key}={value}" for key, value in row.items() if key != self.key)
        return _Pair(row[self.key], self.values[at[0]], gaps.pick(at), where)

    def _losses(self, pair: _Pair) -> str:
        how = " or ".join(s for s in LOST[::-1] if (self.ranking.results["status"] == s).any())
        gap = pair.gap
        return (
            f"{gap.second_lost} of {gap.second_trials} trials {how} with {pair.second}, "
            f"and {gap.first_lost} of {gap.first_trials} with {pair.first}"
        )

    @property
    def edge(self) -> str:
        """Says so if the range may have been too narrow."""
        values, ranking = self.values, self.ranking
        is_numeric = not any(isinstance(value, str) for value in values)
        if self.verdict != MATTERS or not is_numeric or len(values) < 3 or "budget" in self.key:
            return ""
        best = ranking.codes[self.key].iat[0]
        if best not in (0, len(values) - 1):
            return ""
        # A score that has stopped rising has no more to gain out there.
        inner = ranking.table["mean"][ranking.codes[self.key] == (best - 1 if best else 1)].max()
        if ranking.table["mean"].iat[0] - inner <= ranking.margin / 5:
            return ""
        value, sign = values[best], 1 if best else -1
        if not ranking.allows(self.key, value + sign * (1 if isinstance(value, int) else 1e-12)):
            return ""
        return (
            f"The best {self.key}, {value}, is at the edge of its range. "
            f"A {'larger' if best else 'smaller'} one may do better still."
        )


def _lead(pair: _Pair) -> str:
    gap, where = pair.gap, f"with {pair.where}, " * bool(pair.where)
    lost = ", counting each lost trial as the worst that finished" if gap.second_lost else ""
    more = f"{within(gap.value, gap.safe_low, gap.safe_high)} more than {pair.second}"
    return f"{where}{pair.first} scores {more} ({span(gap.safe_low, gap.safe_high)}){lost}"


def ordered(values: pd.Series) -> list[Any]:
    """Numbers in order; anything else as the user listed it."""
    distinct = list(dict.fromkeys(values.tolist()))
    return sorted(distinct) if all(isinstance(v, int | float) for v in distinct) else distinct
