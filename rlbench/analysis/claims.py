"""Judges a claim under one reading, by the rule that its experiment's config fixed beforehand."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rlbench.analysis import stages, statistics
from rlbench.analysis.claim_metrics import QUANTITIES, SHARES
from rlbench.analysis.evidence import LOST, TINY, Evidence, contrast
from rlbench.analysis.statistics import ENOUGH_SEEDS, Array, Estimate
from rlbench.analysis.wording import number, percent, unseen_failures, with_span, within
from rlbench.config.schema import Claim, Config
from rlbench.config.trees import as_cell, show

HOLDS, FAILS, INCONCLUSIVE = "holds", "doesn't hold", "inconclusive"
NO_EFFECT = "no effect worth having"
TYPICAL, LUCKY, OUT_OF_REACH = "typical", "lucky", "out of reach"
# The share of seeds that makes a single run typical. A verdict may err between the outer two.
_RARE, _USUAL, _COMMON = 1 / 10, 1 / 5, 1 / 3


@dataclass(frozen=True)
class Finding:
    claim: Claim
    estimate: Estimate  # of the mean, or for a single run of the share of seeds that do as well
    seeds: int
    lost: tuple[int, ...] = ()  # on each side of the claim, if any trial was
    trials: tuple[int, ...] = ()
    margin: float | None = None  # a difference within it is no effect worth having
    error_rate: float = 0.05
    configurations: tuple[int, ...] = ()
    values: tuple[float, ...] = ()  # of the judged quantity, for each seed
    reading: dict[str, str] = field(default_factory=dict)
    scoreless: int = 0  # seeds that count against a single run: they diverged, or have no value

    @property
    def can_be_settled(self) -> bool:
        """By more seeds."""
        if self.lost:
            is_hopeless = self.lost == self.trials
            return self.claim.is_comparison and "return" in self.claim.metric and not is_hopeless
        return self.seeds > 0

    @property
    def seeds_to_settle(self) -> float:
        """If the present estimate is right."""
        if self.verdict != INCONCLUSIVE or self.lost or self.seeds < ENOUGH_SEEDS:
            return 0
        value, low, high = self.estimate
        room = min(abs(value - bound) for bound in self.claim.bounds)
        if self.claim.single_run:
            room = max(value - _RARE, _COMMON - value)
        elif self.claim.is_comparison:
            room = max(room, (self.margin or 0) - room)
        return self.seeds * (0.7 * (high - low) / max(room, TINY)) ** 2

    @property
    def verdict(self) -> str:
        """Holds if the whole interval is in the claimed range; doesn't if all of it is outside."""
        (least, most), claim = self.claim.bounds, self.claim
        low, high = round(self.estimate.low, 9), round(self.estimate.high, 9)
        if self.lost:
            return self._verdict_from_losses()
        if self.seeds < ENOUGH_SEEDS:
            return INCONCLUSIVE
        if claim.single_run:
            return self._verdict_on_a_run()
        if claim.is_comparison and self.margin is not None and max(-low, high) <= self.margin:
            return NO_EFFECT
        if claim.minus and least == 0:  # "better" isn't borne out by a tie
            least = TINY / 2
        if least <= low and high <= most:
            return HOLDS
        return FAILS if high < least or low > most else INCONCLUSIVE

    @property
    def holds(self) -> bool:
        return self.verdict in (HOLDS, TYPICAL)

    def _verdict_on_a_run(self) -> str:
        share, low, high = self.estimate
        if share >= _USUAL:
            return TYPICAL if low >= _RARE else INCONCLUSIVE
        return (LUCKY if share else OUT_OF_REACH) if high <= _COMMON else INCONCLUSIVE

    def _verdict_from_losses(self) -> str:
        """A side that clearly diverges more is the worse one."""
        if self.can_be_settled:
            if statistics.is_lost_more(self.lost, self.trials, self.error_rate):
                return HOLDS
            if statistics.is_lost_more(self.lost[::-1], self.trials[::-1], self.error_rate):
                return FAILS
        return INCONCLUSIVE

    @property
    def mean(self) -> float:
        is_whole = self.values and not (self.lost or self.scoreless)
        return float(np.mean(self.values)) if is_whole else np.nan

    @property
    def figure(self) -> str:
        """The estimate alone."""
        return percent(self.estimate.value) if self.claim.single_run else within(*self.estimate)

    @property
    def measured(self) -> str:
        if self.lost:
            sides = zip(self.lost, self.trials, strict=True)
            return f"{' against '.join(f'{n} of {count}' for n, count in sides)} trials lost"
        if not self.seeds:
            return "not measured"
        few = "" if self.seeds >= ENOUGH_SEEDS else f"; too few seeds ({self.seeds})"
        if self.claim.single_run:
            share, low, high = map(percent, self.estimate)
            rest = (
                f"{self.scoreless} had no score" if self.scoreless else f"mean {number(self.mean)}"
            )
            return f"{share} ({low} to {high}) of seeds do as well; {rest}{few}"
        if not few and self.estimate.high - self.estimate.low < TINY:
            return f"{number(self.estimate.value)} on every seed; {unseen_failures(self.seeds)}"
        return f"{with_span(*self.estimate)}{few}"


def quantity(claim: Claim) -> str:
    name = QUANTITIES.get(claim.metric, claim.metric)
    return f"difference in {name}" if claim.minus else name


def rule(claim: Claim) -> str:
    if claim.at_least is not None and claim.at_most is not None:
        bound = f"from {claim.at_least:g} to {claim.at_most:g}"
    elif claim.at_least is None:
        bound = f"at most {claim.at_most:g}"
    else:
        bound = f"at least {claim.at_least:g}"
    name = QUANTITIES.get(claim.metric, claim.metric)
    subject = f"The {name}{f' with {_selection(claim.of)}' * bool(claim.of)}"
    if claim.is_comparison:
        return f"{subject} should be higher than with {_selection(claim.minus)}."
    minus = f", minus that with {_selection(claim.minus)}," * bool(claim.minus)
    return f"{subject}{minus} should be {bound}{', on one seed in five' * claim.single_run}."


def _selection(wanted: dict[str, Any]) -> str:
    def values(value: Any) -> str:
        is_mean = isinstance(value, list) and len(value) > 1
        return f"{' or '.join(map(show, value))} (averaged)" if is_mean else show(value).strip("[]")

    return " and ".join(f"{key} = {values(value)}" for key, value in wanted.items())


def judge(
    claim: Claim, trials: pd.DataFrame, config: Config, verdicts: int, reading: dict[str, str]
) -> Finding:
    """`trials` has the metric in a column `value`. So many verdicts share the error rate."""
    sides = [_select(side, trials) for side in (claim.of, claim.minus)[: 1 + bool(claim.minus)]]
    both, is_staged = pd.concat(sides), config.seeds == "auto"
    scores = pd.concat(map(_by_seed, sides), axis=1).dropna().to_numpy(float).T
    has_gaps = (both["value"].isna() & (both["status"] == "finished")).any()
    if has_gaps and not claim.single_run:  # a mean of only some seeds would mislead
        scores = scores[:, :0]
    values, seeds, scoreless = scores[0] - scores[1:].sum(axis=0), scores.shape[1], 0
    kinds = ["failed"] if claim.single_run else LOST  # a crash says nothing of a setting
    lost = tuple(int(side["status"].isin(kinds).sum()) for side in sides)
    counts = tuple(int((side["status"] != "stopped").sum()) for side in sides)
    fewest = min(side["seed"].nunique() for side in sides)
    error_rate = 0.05 / verdicts * (stages.error_share(fewest) if is_staged else 1)
    estimate, margin = Estimate(values.mean() if seeds else np.nan, np.nan, np.nan), claim.margin
    if any(lost):  # no estimate is made from the survivors
        estimate = Estimate(np.nan, np.nan, np.nan)
    elif claim.single_run:
        if seeds or not has_gaps:
            scoreless = both["seed"][both["status"] != "stopped"].nunique() - seeds
        seeds += scoreless
        estimate = _share_as_good(claim, values, seeds, error_rate)
    elif seeds > 1:
        estimate = _mean(claim, scores, verdicts, is_staged, error_rate)
        if margin is None and is_staged:
            margin = _usual_margin(claim, config, scores)
    numbers, lost = tuple(both["configuration"].unique().tolist()), lost * any(lost)
    facts = lost, counts, margin, error_rate, numbers, tuple(values), reading, scoreless
    return Finding(claim, estimate, seeds, *facts)


def _share_as_good(claim: Claim, values: Array, seeds: int, error_rate: float) -> Estimate:
    if not seeds:
        return Estimate(np.nan, np.nan, np.nan)
    least, most = claim.bounds
    hits = int(((least - TINY <= values) & (values <= most + TINY)).sum())
    misses, high = statistics.highest_rate(np.array([seeds - hits, hits]), seeds, error_rate / 2)
    return Estimate(hits / seeds, 1 - misses, high)


def _mean(
    claim: Claim, scores: Array, verdicts: int, is_staged: bool, error_rate: float
) -> Estimate:
    """As between two configurations."""
    pair = np.vstack([scores, 0 * scores[:1]])[:2]
    # Where less is better, failures lie above the mean. Only staged evidence allows for those.
    sides = Evidence.of(pair, np.isnan(pair), np.full(2, np.nan), is_staged=True)
    sides = sides if is_staged else sides._replace(share=np.ones(2))
    mean, low, high = map(float, contrast(sides.at([0]), sides.at([1]), verdicts)[:3])
    if claim.metric in SHARES and not claim.minus and high - low < TINY:  # a rare seed may differ
        rate = float(statistics.highest_rate(0, scores.shape[1], error_rate / 2))
        low, high = mean - rate * mean, mean + rate * (1 - mean)
    return Estimate(mean, low, high)


def _usual_margin(claim: Claim, config: Config, scores: Array) -> float:
    metrics = {claim.metric, config.eval.metric}
    has_its_unit = len(metrics) == 1 or all(each.endswith("_return") for each in metrics)
    setting = config.eval.margin if has_its_unit else "auto"
    return statistics.margin_for(setting, scores.mean(axis=1).max(), scores.min())


def _select(wanted: dict[str, Any], results: pd.DataFrame) -> pd.DataFrame:
    """Nothing, if any of the wanted values wasn't run."""
    chosen = results
    for key, options in wanted.items():
        listed = [as_cell(v) for v in (options if isinstance(options, list) else [options])]
        if key not in results or not set(listed) <= set(results[key]):
            return results[:0]
        chosen = chosen[chosen[key].isin(listed)]
    return chosen


def _by_seed(chosen: pd.DataFrame) -> pd.Series:
    """Each seed's mean over the chosen configurations. NaN if any of them is missing."""
    table = chosen.pivot(index="seed", columns="configuration", values="value")
    return table.mean(axis=1, skipna=False)
