"""Ranks configurations, and says in plain words what the data supports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rlbench.report import statistics
from rlbench.report.statistics import ENOUGH_SEEDS, Array, Estimate

TASK_KEYS = ("env", "env.id", "env.game", "task")
"""Returns from different tasks can't be compared, so each value of these gets its own ranking."""

MEASURES = {
    "eval_return": "final return",
    "interim_return": "mean test return during training",
    "train_return": "mean training return",
    "eval_efficiency": "efficiency",
}

_OUTCOMES = [
    "status",
    "steps",
    "episodes",
    "eval_return",
    "eval_length",
    "train_return",
    "interim_return",
]


def number(value: float) -> str:
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 9) + 0:.4g}"


def span(low: float, high: float) -> str:
    return "–" if np.isnan(low) else f"{number(low)} to {number(high)}"


@dataclass(frozen=True)
class Ranking:
    results: pd.DataFrame  # a row for each trial of one task
    keys: Sequence[str]
    title: str = ""
    metric: str = "eval_return"
    conclusion: Sequence[str] = ()  # a search has a verdict of its own

    @property
    def measure(self) -> str:
        return MEASURES[self.metric]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By configuration and seed. Seeds pool only within a configuration."""
        return self._scored.pivot(index="configuration", columns="seed", values="score")

    @cached_property
    def _scored(self) -> pd.DataFrame:
        values = self.results.reindex(columns=[self.metric])[self.metric].astype(float)
        return self.results.assign(score=values.where(self.results["status"] == "finished"))

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = [
            self._row(number, trials) for number, trials in self._scored.groupby("configuration")
        ]
        table = pd.DataFrame(rows)
        # A mean over survivors flatters, so configurations that lost trials rank below the rest.
        # Of equal means, the quicker comes first.
        order = np.lexsort(
            (
                table["steps_to_threshold"].fillna(np.inf),
                -table["mean"].round(9).fillna(-np.inf),
                table["lost"] > 0,
                table["mean"].isna(),
            )
        )
        table = table.iloc[order].reset_index(drop=True)
        scores = self.scores.loc[table["configuration"]].to_numpy()
        pairs = _pairs(len(table))
        gaps = [Estimate(np.nan, np.nan, np.nan)]
        gaps += [statistics.difference(row, scores[0], pairs) for row in scores[1:]]
        table[["difference", "difference_low", "difference_high"]] = np.array(gaps)
        table.insert(0, "rank", range(1, len(table) + 1))
        return table

    def _row(self, configuration: int, trials: pd.DataFrame) -> dict[str, Any]:
        def column(name: str) -> Array:
            return trials[name].to_numpy(float) if name in trials else np.full(len(trials), np.nan)

        finals, status = column("eval_return"), trials["status"].to_numpy()
        values = trials["score"].dropna().to_numpy()
        ended = status != "stopped"
        lost = ended & (status != "finished")
        mean = statistics.mean_interval(values)
        waits = np.nan_to_num(column("steps_to_threshold")[ended], nan=np.inf, posinf=np.inf)
        wait = np.median(waits) if np.any(column("steps")[ended] > 0) else np.inf
        optimum = (
            np.fmax.reduce(column("optimal_return")) if self.metric == "eval_return" else np.nan
        )
        return {
            "configuration": configuration,
            **{key: trials[key].iat[0] for key in self.keys},
            "seeds": len(values),
            "mean": mean.value,
            "low": mean.low,
            "high": mean.high,
            "iqm": statistics.interquartile_mean(values),
            "lost": int(lost.sum()),
            "failure_rate": (lost | (finals < column("threshold")))[ended].mean()
            if ended.any()
            else np.nan,
            "threshold": np.fmax.reduce(column("threshold")),
            "steps_to_threshold": wait if np.isfinite(wait) else np.nan,
            "optimum": optimum,
            "shortfall": optimum - mean.value,
        }

    @cached_property
    def labels(self) -> list[str]:
        """In the table's order."""
        rows = self.table[["rank", *self.keys]].to_dict("records")
        return [
            " ".join(f"{k}={row[k]}" for k in self.keys) or "this configuration" for row in rows
        ]

    @cached_property
    def winner(self) -> int | None:
        """The configuration that beats every other, if the data shows one."""
        best, others = self.table.iloc[0], self.table.iloc[1:]
        is_clear = len(others) and (others["difference_high"] < -1e-9).all()
        return (
            int(best["configuration"])
            if is_clear and self._has_enough and not best["lost"]
            else None
        )

    @property
    def typical_trial(self) -> int | None:
        """The best configuration's median trial, rather than its luckiest."""
        results = self.results
        best = results[results["configuration"] == self.table["configuration"].iat[0]]
        trials = best[best["status"] == "finished"].sort_values("eval_return", kind="stable")[
            "trial"
        ]
        return int(trials.iat[len(trials) // 2]) if len(trials) else None

    @property
    def _is_exact(self) -> bool:
        """Planners take no steps and draw no random numbers."""
        return bool(((self.results["steps"] == 0) & self.results["optimal_return"].notna()).all())

    @property
    def _has_enough(self) -> bool:
        counts = self.table["seeds"] + self.table["lost"]
        return bool(counts.min() >= ENOUGH_SEEDS)

    @cached_property
    def corrected_score(self) -> float:
        if len(self.table) < 2 or self.table["seeds"].max() < 2:
            return np.nan
        contenders = self.table["configuration"][
            (self.table["lost"] > 0) == (self.table["lost"].iat[0] > 0)
        ]
        return min(
            statistics.winners_score(self.scores.loc[contenders].to_numpy()),
            self.table["mean"].iat[0],
        )

    def verdict(self) -> list[str]:
        table, best = self.table, self.table.iloc[0]
        if self.conclusion:
            return list(self.conclusion)
        if not best["seeds"]:
            return ["No trial finished."]
        sentences = [self._headline()]
        if (
            len(table) > 1
            and self._has_enough
            and number(self.corrected_score) != number(best["mean"])
        ):
            sentences.append(
                "Being picked as best flatters a score: expect about "
                f"{number(self.corrected_score)} "
                f"on new seeds, not {number(best['mean'])}."
            )
        return sentences + [
            f"{key} changed nothing: all its values gave identical results."
            for key in self.keys
            if self.changed_nothing(key)
        ]

    def _headline(self) -> str:
        table, best = self.table, self.table.iloc[0]
        optima = table["optimum"].dropna().round(9).unique()
        optimum = f" The optimum is {number(optima[0])}." if len(optima) else ""
        if len(optima) > 1:
            optimum = " These are different tasks, though: compare each with its own optimum."
        if self._is_exact:
            return f"These returns are exact, and the best is {number(best['mean'])}.{optimum}"
        if not self._has_enough:
            aim = "rank these" if len(table) > 1 else "say how well this does in general"
            fewest = int((table["seeds"] + table["lost"]).min())
            return f"Too few seeds ({fewest}) to {aim}: try seeds=30.{optimum}"
        score = f"{number(best['mean'])} (95% interval {span(best['low'], best['high'])})"
        if len(table) == 1:
            return f"Over {best['seeds']:.0f} seeds, the {self.measure} averages {score}.{optimum}"
        if self.winner is not None:
            return f"{self.labels[0]} beats every other configuration, with {score}.{optimum}"
        worse = int((table["difference_high"] < -1e-9).sum())
        rest = f"; {worse} {'is' if worse == 1 else 'are'} clearly worse" if worse else ""
        return (
            f"No clear winner. {self.labels[0]} leads with {score}, but the data can't tell it "
            f"from {len(table) - 1 - worse} of the others{rest}.{optimum}"
        )

    def changed_nothing(self, key: str) -> bool:
        """Whether trials that differ only in this key all came out the same."""
        ended = self.results[self.results["status"] != "stopped"]
        others = [k for k in self.keys if k != key]
        outcomes = [column for column in _OUTCOMES if column in ended]
        settings = len(ended.drop_duplicates(["seed", *others]))
        is_complete = len(ended) == settings * self.results[key].nunique() > settings
        is_same = len(ended.drop_duplicates(["seed", *others, *outcomes])) == settings
        return is_complete and is_same and bool(ended["eval_return"].notna().any())

    def levels(self, key: str) -> pd.DataFrame:
        """For each value of a key and each seed, the return averaged over the other keys."""
        by_level = self._scored.groupby([key, "seed"], sort=False)["score"].mean()
        return by_level.unstack().loc[ordered(self.results[key])]

    def effect(self, key: str) -> str:
        """The answer to "does this setting matter?"."""
        if self.changed_nothing(key):
            return f"{key} changed nothing."
        levels = self.levels(key).dropna(how="all")
        if not self._has_enough or len(levels) < 2:
            return f"Too few seeds to say whether {key} matters."
        best, pairs = levels.mean(axis=1).idxmax(), _pairs(len(levels))
        gaps = {
            level: statistics.difference(levels.loc[best].to_numpy(), row.to_numpy(), pairs)
            for level, row in levels.drop(index=[best]).iterrows()
        }
        clear = {level: gap for level, gap in gaps.items() if gap.low > 1e-9}
        worst, gap = max((clear or gaps).items(), key=lambda item: item[1].value)
        finding = f"{best} scores {number(gap.value)} more than {worst} ({span(gap.low, gap.high)})"
        return (
            f"{key} matters: {finding}."
            if clear
            else f"No clear effect of {key}: at most, {finding}."
        )


def _pairs(count: int) -> int:
    """Any pair might have come out as best against another, so all of them count."""
    return max(1, count * (count - 1) // 2)


def ordered(values: pd.Series) -> list[Any]:
    """Numbers in order; anything else as the user listed it."""
    distinct = list(dict.fromkeys(values.tolist()))
    return sorted(distinct) if all(isinstance(v, int | float) for v in distinct) else distinct


def rank(results: pd.DataFrame, keys: Sequence[str], metric: str = "eval_return") -> list[Ranking]:
    # As an index, a list of switches would be read as a mask.
    results = results.assign(
        **{k: results[k].map(lambda v: str(v).lower() if isinstance(v, bool) else v) for k in keys}
    )
    tasks = [k for k in keys if k in TASK_KEYS]
    others = [k for k in keys if k not in TASK_KEYS]
    rankings = []
    # An agent that is handed the game's objects isn't playing the same game as one that isn't.
    sight = results.get("sees", pd.Series("", results.index)).fillna("")
    for (*values, sees), trials in results.groupby([*tasks, sight], sort=False):
        words = [f"{k}={v}" for k, v in zip(tasks, values, strict=True)]
        title = " ".join([*words, f"sees {sees}, not pixels"] if sees else words)
        lacks_it = metric == "eval_efficiency" and trials.filter([metric]).isna().all(axis=None)
        rankings.append(Ranking(trials, others, title, "eval_return" if lacks_it else metric))
    return rankings


def combined(rankings: Sequence[Ranking]) -> pd.DataFrame:
    tables = [r.table.assign(task=r.title) if r.title else r.table for r in rankings]
    return pd.concat(tables, ignore_index=True)


def display_columns(ranking: Ranking) -> dict[str, list[str]]:
    """The table as text, without the columns that would be empty."""
    table = ranking.table
    columns = {
        "rank": [str(rank) for rank in table["rank"]],
        **{key: [str(value) for value in table[key]] for key in ranking.keys},
        "seeds": [
            f"{n} (+{lost} lost)" if lost else str(n)
            for n, lost in table[["seeds", "lost"]].to_numpy()
        ],
        ("mean return" if ranking.metric == "eval_return" else ranking.metric): list(
            map(number, table["mean"])
        ),
        "95% interval": list(map(span, table["low"], table["high"])),
        "optimum": list(map(number, table["optimum"])),
        "short by": list(map(number, table["shortfall"])),
        "IQM": list(map(number, table["iqm"])),
        "vs best": list(map(number, table["difference"])),
        "corrected interval": list(map(span, table["difference_low"], table["difference_high"])),
        "failure rate": [
            "–" if np.isnan(rate) else f"{rate:.0%}" for rate in table["failure_rate"]
        ],
        "steps to solve": list(map(number, table["steps_to_threshold"])),
    }
    return {name: cells for name, cells in columns.items() if set(cells) != {"–"}}
