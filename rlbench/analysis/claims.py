"""Judges a claim by the rule that its experiment's config fixed beforehand."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlbench.analysis import stages, statistics
from rlbench.analysis.collection import Collection
from rlbench.analysis.evidence import LOST, TINY, Evidence, contrast
from rlbench.analysis.ranking import MEASURES
from rlbench.analysis.settings import is_of_the_task
from rlbench.analysis.statistics import ENOUGH_SEEDS, Array, Estimate
from rlbench.analysis.wording import number, unseen_failures, with_span
from rlbench.config.schema import Claim
from rlbench.config.trees import as_cell, show
from rlbench.store.folder import Folder
from rlbench.store.tables import Columns, as_columns

HOLDS, FAILS, INCONCLUSIVE = "holds", "doesn't hold", "inconclusive"
NO_EFFECT = "no effect worth having"


def _loss_swing(curve: Columns) -> float:
    loss = curve["loss"][curve["loss"] > 0]
    return float(np.abs(np.diff(np.log(loss))).mean()) if _is_whole(curve) else np.nan


def _detour_rate(curve: Columns) -> float:
    return (curve["episode_steps"] > 1).mean() if _is_whole(curve) else np.nan


def _settling_episode(curve: Columns) -> float:
    lengths = curve["episode_steps"]
    usual = np.median(lengths[len(lengths) * 4 // 5 :])
    return (lengths <= 1.5 * usual).argmax() + 1 if _is_whole(curve) else np.nan


def _is_whole(curve: Columns) -> bool:
    """A bin's mean says nothing of single episodes."""
    return bool((curve["count"] == 1).all())


def _late_return(curve: Columns) -> float:
    late = (curve["episode"] - curve["episode"][-1] * 4 // 5).clip(0, curve["count"])
    return np.average(curve["reward"], weights=late)


FROM_CURVES: dict[str, Callable[[Columns], float]] = {
    # The mean return of the last fifth of the training episodes.
    "late_train_return": _late_return,
    # The mean change in the loss's logarithm from one episode to the next.
    "loss_swing": _loss_swing,
    # The share of training episodes that took more than one step.
    "detour_rate": _detour_rate,
    # The first training episode that is at most half as long again as a usual late one.
    "settling_episode": _settling_episode,
}


_QUANTITIES = MEASURES | {
    "late_train_return": "mean return in the last fifth of training",
    "loss_swing": "change in the log loss from one episode to the next",
    "detour_rate": "share of training episodes that take more than one step",
    "settling_episode": "first training episode that is nearly as short as the late ones",
    "optimal_return": "best possible return",
    "eval_length": "length of a final episode",
    "eval_longest": "length of the longest final episode",
    "eval_truncated": "share of final episodes that reach the time limit",
    "eval_illegal_moves": "number of illegal moves in a final episode",
}


def _from_curves(metric: str, folder: Folder, trials: Array) -> Iterator[tuple[int, float]]:
    for piece in folder.stored.pieces("curves", trials):
        columns = as_columns(piece)
        cuts = np.flatnonzero(np.diff(columns["trial"], prepend=-1, append=-1))
        for start, stop in itertools.pairwise(cuts):
            curve = {name: column[start:stop] for name, column in columns.items()}
            yield curve["trial"][0], FROM_CURVES[metric](curve)


@dataclass(frozen=True)
class Finding:
    claim: Claim
    estimate: Estimate
    seeds: int
    lost: tuple[int, ...] = ()  # on each side of the claim, if any trial was
    trials: tuple[int, ...] = ()
    margin: float | None = None  # a difference within it is no effect worth having
    error_rate: float = 0.05
    configurations: tuple[int, ...] = ()
    values: tuple[float, ...] = ()  # of the judged quantity, for each seed

    @property
    def _is_comparison(self) -> bool:
        return bool(self.claim.minus) and self.claim.at_least == 0 and self.claim.at_most is None

    @property
    def can_be_settled(self) -> bool:
        """By more seeds."""
        if self.lost:
            is_hopeless = self.lost == self.trials
            return self._is_comparison and "return" in self.claim.metric and not is_hopeless
        return self.seeds > 0

    @property
    def seeds_to_settle(self) -> float:
        """If the present estimate is right."""
        if self.verdict != INCONCLUSIVE or self.lost or self.seeds < ENOUGH_SEEDS:
            return 0
        value, low, high = self.estimate
        bounds = (each for each in (self.claim.at_least, self.claim.at_most) if each is not None)
        room = min(abs(value - bound) for bound in bounds)
        room = max(room, (self.margin or 0) - room if self._is_comparison else 0, TINY)
        return self.seeds * (0.7 * (high - low) / room) ** 2

    @property
    def verdict(self) -> str:
        """Holds if the whole interval is in the claimed range; doesn't if all of it is outside."""
        least, most = self.claim.at_least, self.claim.at_most
        least, most = -np.inf if least is None else least, np.inf if most is None else most
        low, high = round(self.estimate.low, 9), round(self.estimate.high, 9)
        if self.lost:
            return self._verdict_from_losses()
        if self.seeds < ENOUGH_SEEDS:
            return INCONCLUSIVE
        if self._is_comparison and self.margin is not None and max(-low, high) <= self.margin:
            return NO_EFFECT
        if self.claim.minus and least == 0:  # "better" isn't borne out by a tie
            return (
                HOLDS
                if low > 0 and high <= most
                else FAILS
                if high <= 0 or low > most
                else INCONCLUSIVE
            )
        if least <= low and high <= most:
            return HOLDS
        return FAILS if high < least or low > most else INCONCLUSIVE

    def _verdict_from_losses(self) -> str:
        """A side that clearly diverges more is the worse one."""
        if self.can_be_settled:
            if statistics.is_lost_more(self.lost, self.trials, self.error_rate):
                return HOLDS
            if statistics.is_lost_more(self.lost[::-1], self.trials[::-1], self.error_rate):
                return FAILS
        return INCONCLUSIVE

    @property
    def quantity(self) -> str:
        name = _QUANTITIES.get(self.claim.metric, self.claim.metric)
        return f"difference in {name}" if self.claim.minus else name

    @property
    def rule(self) -> str:
        claim = self.claim
        if claim.at_least is not None and claim.at_most is not None:
            bound = f"from {claim.at_least:g} to {claim.at_most:g}"
        elif claim.at_least is None:
            bound = f"at most {claim.at_most:g}"
        else:
            bound = f"at least {claim.at_least:g}"
        name = _QUANTITIES.get(claim.metric, claim.metric)
        subject = f"The {name}{f' with {_selection(claim.of)}' * bool(claim.of)}"
        if not self._is_comparison:
            minus = f", minus that with {_selection(claim.minus)}," * bool(claim.minus)
            return f"{subject}{minus} should be {bound}."
        small = "" if self.margin is None else f" A gap within {self.margin:g} isn't worth having."
        return f"{subject} should be higher than with {_selection(claim.minus)}.{small}"

    @property
    def row(self) -> dict[str, Any]:
        said = {"source": self.claim.source, "claim": self.claim.says, "rule": self.rule}
        found = {"measured": self.measured, "verdict": self.verdict, **self.estimate._asdict()}
        return said | found | {"seeds": self.seeds}

    @property
    def measured(self) -> str:
        if self.lost:
            sides = zip(self.lost, self.trials, strict=True)
            return f"{' against '.join(f'{n} of {count}' for n, count in sides)} trials lost"
        if not self.seeds:
            return "not measured"
        if self.seeds >= ENOUGH_SEEDS and self.estimate.high - self.estimate.low < TINY:
            return f"{number(self.estimate.value)} on every seed; {unseen_failures(self.seeds)}"
        few = "" if self.seeds >= ENOUGH_SEEDS else f"; too few seeds ({self.seeds})"
        return f"{with_span(*self.estimate)}{few}"


def _selection(wanted: dict[str, Any]) -> str:
    def values(value: Any) -> str:
        is_mean = isinstance(value, list) and len(value) > 1
        return f"{' or '.join(map(show, value))} (averaged)" if is_mean else show(value).strip("[]")

    return " and ".join(f"{key} = {values(value)}" for key, value in wanted.items())


def findings(collection: Collection) -> Iterator[Finding]:
    """Each claim is judged on its own experiment's configurations, one task at a time."""
    made: dict[str, list[int]] = defaultdict(list)
    for place, member in enumerate(collection.members):
        for claim in member.config.claims:
            made[claim.model_dump_json()].append(place)
    cases = []
    for text, numbers in made.items():
        claim = Claim.model_validate_json(text)
        trials = collection.results[collection.results["configuration"].isin(numbers)]
        unnamed = [
            k for k in collection.keys if is_of_the_task(k) and k not in claim.of | claim.minus
        ]
        for values, task in trials.groupby(unnamed, sort=False) if unnamed else [((), trials)]:
            where = {key: as_cell(value) for key, value in zip(unnamed, values, strict=True)}
            cases.append((claim.model_copy(update={"of": claim.of | where}), task))
    for claim, task in cases:
        yield _judge(claim, collection, task, len(cases))


def _judge(claim: Claim, collection: Collection, results: pd.DataFrame, count: int) -> Finding:
    config, folder = collection.members[0].config, collection.folders[0]
    sides = [_select(side, results) for side in (claim.of, claim.minus)[: 1 + bool(claim.minus)]]
    by_seed = pd.concat([_by_seed(claim.metric, side, folder) for side in sides], axis=1).dropna()
    scores = by_seed.to_numpy(float).T
    lost = tuple(int(side["status"].isin(LOST).sum()) for side in sides)
    trials = tuple(int((side["status"] != "stopped").sum()) for side in sides)
    numbers = tuple(pd.concat(sides)["configuration"].unique().tolist())
    margin, error_rate = claim.margin, 0.05
    estimate = statistics.mean_interval(values := scores[0] - scores[1:].sum(axis=0))
    if config.seeds == "auto" and numbers:
        error_rate *= stages.error_share(min(side["seed"].nunique() for side in sides)) / count
    if config.seeds == "auto" and scores.shape[1] > 1:
        estimate = _staged_estimate(scores, count)
        setting = config.eval.margin if claim.metric == config.eval.metric else "auto"
        usual = statistics.margin_for(setting, scores.mean(axis=1).max(), scores.min())
        margin = usual if margin is None else margin
    if any(lost):  # no estimate is made from the survivors
        estimate = Estimate(np.nan, np.nan, np.nan)
    lost = lost if any(lost) else ()
    return Finding(
        claim, estimate, len(by_seed), lost, trials, margin, error_rate, numbers, tuple(values)
    )


def _staged_estimate(scores: Array, claims: int) -> Estimate:
    """As between two configurations."""
    pair = np.vstack([scores, 0 * scores[:1]])[:2]
    sides = Evidence.of(pair, np.isnan(pair), np.full(2, np.nan), is_staged=True)
    return Estimate(*map(float, contrast(sides.at([0]), sides.at([1]), claims)[:3]))


def _select(wanted: dict[str, Any], results: pd.DataFrame) -> pd.DataFrame:
    """Nothing, if any of the wanted values wasn't run."""
    chosen = results
    for key, options in wanted.items():
        listed = [as_cell(v) for v in (options if isinstance(options, list) else [options])]
        if key not in results or not set(listed) <= set(results[key]):
            return results[:0]
        chosen = chosen[chosen[key].isin(listed)]
    return chosen


def _by_seed(metric: str, chosen: pd.DataFrame, folder: Folder) -> pd.Series:
    """Each seed's mean over the chosen configurations. NaN if any of them is missing."""
    is_finished = chosen["status"] == "finished"
    if metric in FROM_CURVES:
        trials = chosen["trial"][is_finished]
        values = trials.map(dict(_from_curves(metric, folder, trials.to_numpy())))
        values = values if values.notna().all() else values * np.nan  # some seeds would mislead
    else:
        values = chosen.get(metric, chosen["trial"] * np.nan)[is_finished]
    table = chosen.assign(value=values).pivot(index="seed", columns="configuration", values="value")
    return table.astype(float).mean(axis=1, skipna=False)


def rows(collection: Collection) -> list[dict[str, Any]]:
    return [found.row for found in collection.claims]
