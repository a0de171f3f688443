"""Judges a claim by the rule that its experiment's config fixed beforehand."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlbench.config.schema import Claim
from rlbench.config.validation import as_cell, show
from rlbench.report import statistics
from rlbench.report.ranking import number, span
from rlbench.report.statistics import ENOUGH_SEEDS, Array, Estimate
from rlbench.study.folder import Columns, Folder

HOLDS, FAILS, INCONCLUSIVE = "holds", "doesn't hold", "inconclusive"


def _loss_swing(curves: Columns) -> float:
    loss = curves["loss"][curves["loss"] > 0]
    return float(np.abs(np.diff(np.log(loss))).mean())


FROM_CURVES: dict[str, Callable[[Columns], float]] = {
    # The mean return of the last fifth of the training episodes.
    "late_train_return": lambda curves: curves["reward"][len(curves["reward"]) * 4 // 5 :].mean(),
    # The mean change in the loss's logarithm from one episode to the next.
    "loss_swing": _loss_swing,
    # The share of training episodes that took more than one step.
    "detour_rate": lambda curves: (curves["episode_steps"] > 1).mean(),
}


@dataclass(frozen=True)
class Finding:
    claim: Claim
    estimate: Estimate
    seeds: int

    @property
    def verdict(self) -> str:
        """Holds if the whole interval is in the claimed range; doesn't if all of it is outside."""
        least, most = self.claim.at_least, self.claim.at_most
        least, most = -np.inf if least is None else least, np.inf if most is None else most
        low, high = round(self.estimate.low, 9), round(self.estimate.high, 9)
        if self.seeds < ENOUGH_SEEDS:
            return INCONCLUSIVE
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

    @property
    def rule(self) -> str:
        claim = self.claim
        sides = " minus ".join(_selection(side) for side in (claim.of, claim.minus) if side)
        if claim.at_least is not None and claim.at_most is not None:
            bound = f"from {claim.at_least:g} to {claim.at_most:g}"
        elif claim.at_least is None:
            bound = f"at most {claim.at_most:g}"
        else:
            bound = (
                "above 0" if claim.minus and claim.at_least == 0 else f"at least {claim.at_least:g}"
            )
        return f"{claim.metric}{f' of {sides}' if sides else ''}: {bound}"

    @property
    def measured(self) -> str:
        if not self.seeds:
            return "not measured"
        few = "" if self.seeds >= ENOUGH_SEEDS else f"; too few seeds ({self.seeds})"
        return f"{number(self.estimate.value)} ({span(*self.estimate[1:])}){few}"


def _selection(wanted: dict[str, Any]) -> str:
    return " ".join(f"{key}={show(value).strip('[]')}" for key, value in wanted.items())


def findings(folder: Folder, results: pd.DataFrame) -> list[Finding]:
    claims = [Claim.model_validate(claim) for claim in folder.config(0)["claims"]]
    return [_judge(claim, folder, results) for claim in claims]


def _judge(claim: Claim, folder: Folder, results: pd.DataFrame) -> Finding:
    values = _by_seed(claim.metric, claim.of, folder, results)
    if claim.minus:
        values = values - _by_seed(claim.metric, claim.minus, folder, results)
    values = values[~np.isnan(values)]
    return Finding(claim, statistics.mean_interval(values), len(values))


def _by_seed(metric: str, wanted: dict[str, Any], folder: Folder, results: pd.DataFrame) -> Array:
    """Each seed's mean over the chosen configurations. NaN if any of them is missing or lost."""
    seeds, chosen = results["seed"].unique(), results
    for key, options in wanted.items():
        listed = [as_cell(v) for v in (options if isinstance(options, list) else [options])]
        if key not in results or not set(listed) <= set(results[key]):
            return np.full(len(seeds), np.nan)
        chosen = chosen[chosen[key].isin(listed)]
    is_finished = chosen["status"] == "finished"
    if metric in FROM_CURVES:
        values = chosen["trial"][is_finished].map(
            lambda t: FROM_CURVES[metric](folder.table("curves", t))
        )
    else:
        values = chosen.get(metric, chosen["trial"] * np.nan)[is_finished]
    table = chosen.assign(value=values).pivot(index="seed", columns="configuration", values="value")
    return table.astype(float).mean(axis=1, skipna=False).reindex(seeds).to_numpy()


def rows(folder: Folder, results: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "source": found.claim.source,
            "claim": found.claim.says,
            "rule": found.rule,
            "measured": found.measured,
            "verdict": found.verdict,
            **found.estimate._asdict(),
            "seeds": found.seeds,
        }
        for found in findings(folder, results)
    ]
