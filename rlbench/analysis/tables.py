"""Rankings and effects as tables: of numbers for files, and of text for people."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlbench.analysis import statistics
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.wording import number, percent, span, within

EFFECT_COLUMNS = ["key", "share", "difference", "low", "high", "verdict", "margin", "says"]


def combined(rankings: Sequence[Ranking]) -> pd.DataFrame:
    return _by_task([r.table.assign(measure=r.measure) for r in rankings], rankings)


def _by_task(tables: Sequence[pd.DataFrame], rankings: Sequence[Ranking]) -> pd.DataFrame:
    pairs = zip(tables, rankings, strict=True)
    named = [t.assign(task=r.title) if r.title else t for t, r in pairs]
    return pd.concat(named, ignore_index=True)


def display_columns(ranking: Ranking, most: int) -> dict[str, list[str]]:
    """The table's first rows as text, without the columns that would be empty."""
    table = ranking.table.head(most)

    def numbers(name: str) -> list[str]:
        return list(map(number, table[name])) if name in table else ["–"]

    def scores(name: str, low: str = "low", high: str = "high") -> list[str]:
        return list(map(within, table[name], table[low], table[high]))

    is_plain = ranking.weights == "last" or not ranking.metric.startswith("eval_")
    plain = "mean return" if ranking.metric == "eval_return" else ranking.metric
    intervals = zip(table["seeds"], table["mean"], table["low"], table["high"], strict=True)
    rates = zip(table["failure_rate"], table["failure_rate_high"], strict=True)
    columns = {
        "rank": [str(rank) for rank in table["rank"]],
        **{key: list(map(str, table[key])) for key in ["study", *ranking.keys] if key in table},
        "seeds": [
            f"{n} (+{lost} lost)" if lost else str(n)
            for n, lost in table[["seeds", "lost"]].to_numpy()
        ],
        (plain if is_plain else ranking.measure): scores("mean"),
        "95% interval": [
            "all alike" if seeds > 1 and np.isnan(low) and mean == mean else span(low, high)
            for seeds, mean, low, high in intervals
        ],
        "return of the last weights": numbers("last_return"),
        "reward per step": numbers("reward_per_step"),
        "survivors only": numbers("survivors_mean"),
        "optimum": numbers("optimum"),
        "short by": scores("shortfall"),
        "IQM": scores("iqm"),
        "vs best": scores("difference", "difference_low", "difference_high"),
        "corrected interval": list(map(span, table["difference_low"], table["difference_high"])),
        "failure rate": [
            f"{percent(rate)} (up to {percent(most)})" if most > rate else percent(rate)
            for rate, most in rates
        ],
        "steps to solve": [number(float(f"{x:.2g}")) for x in table["steps_to_threshold"]],
    }
    return {name: cells for name, cells in columns.items() if set(cells) != {"–"}}


def other_measures(ranking: Ranking, most: int) -> dict[str, list[str]]:
    """The scores that it could have been ranked by."""
    columns = {}
    for metric in ("eval_return", "interim_return", "train_return"):
        if metric != ranking.metric and metric in ranking.results:
            other = dataclasses.replace(ranking, metric=metric)
            rows = other.scores.loc[ranking.table["configuration"].head(most)].to_numpy()
            rows = np.where(np.c_[ranking.table["lost"].head(most) > 0], np.nan, rows)
            columns[other.measure] = list(map(within, *statistics.mean_intervals(rows)))
    return {name: cells for name, cells in columns.items() if set(cells) != {"–"}}


def effects(ranking: Ranking) -> pd.DataFrame:
    """Each swept key and each pair of them, largest first."""
    keys = [(each, each.sentence) for each in ranking.effects if not each.is_confounded]
    terms = [*keys, *((each, each.judgement.sentence) for each in ranking.interactions)]
    rows = [
        (term.key, term.share, *term.judgement[2:], term.verdict, ranking.margin, says)  # type: ignore[attr-defined]
        for term, says in terms
    ]
    table = pd.DataFrame(rows, columns=EFFECT_COLUMNS)
    return table.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def combined_effects(rankings: Sequence[Ranking]) -> pd.DataFrame:
    return _by_task(list(map(effects, rankings)), rankings)


def display_effects(ranking: Ranking, most: int) -> dict[str, list[str]]:
    """Of the pairs, only those that matter. Empty if there are too few seeds to say anything."""
    table = effects(ranking)
    table = table[table["key"].isin(ranking.factors) | (table["verdict"] == "matters")].head(most)
    if not (len(table) and ranking.has_enough):
        return {}
    return {
        "setting": table["key"].tolist(),
        "verdict": table["verdict"].tolist(),
        "share of the variance": list(map(percent, table["share"])),
        "difference": list(map(within, table["difference"], table["low"], table["high"])),
        "corrected interval": list(map(span, table["low"], table["high"])),
    }
