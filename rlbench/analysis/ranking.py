"""Ranks the configurations of one task."""

import itertools
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rlbench.analysis import statistics, variance
from rlbench.analysis.effects import Effect, ordered
from rlbench.analysis.evidence import LOST, TINY, Contrast, Evidence, contrast, pairs
from rlbench.analysis.interactions import Interaction
from rlbench.analysis.settings import Difference
from rlbench.analysis.statistics import ENOUGH_SEEDS, Array

MEASURES = {
    "eval_return": "final return",
    "interim_return": "mean evaluation return during training",
    "train_return": "mean training return",
    "eval_efficiency": "efficiency",
    "eval_reward_per_step": "reward per step",
    "normalised_score": "mean normalised score",
}


@dataclass(frozen=True)
class Ranking:
    results: pd.DataFrame  # a row for each trial of one task
    keys: Sequence[str]
    title: str = ""
    metric: str = "eval_return"
    kept_best: Set[int] = frozenset()  # the configurations that were scored on their best weights
    differences: Sequence[Difference] = ()
    equaliser: str | None = None  # an algorithm whose terms would remove some of those
    margin_setting: float | str = "auto"
    is_staged: bool = False  # by seeds=auto
    is_sample: bool = False  # of a grid, at random
    allows: Callable[[str, float], bool] = lambda key, value: True  # whether a value is valid

    @cached_property
    def weights(self) -> str:
        is_whole = len(self.kept_best) == self.results["configuration"].nunique()
        return "last" if not self.kept_best else "best" if is_whole else "mixed"

    @property
    def measure(self) -> str:
        if self.weights == "last" or not self.metric.startswith("eval_"):
            return MEASURES.get(self.metric) or self._info_words
        kept = "best checkpoint" if self.weights == "best" else "last or best weights (eval.keep)"
        return f"{self.metric.removeprefix('eval_')} of the {kept}"

    @property
    def _info_words(self) -> str:
        return (
            f"{'negated ' * self.metric.startswith('-')}{self.metric.partition('_')[2]} per episode"
        )

    @cached_property
    def _axes(self) -> list[tuple[Array, Array]]:
        """The distinct configurations and seeds, and each trial's place among them."""
        return [np.unique(self.results[c], return_inverse=True) for c in ("configuration", "seed")]

    def _grid(self, values: Any, missing: Any = np.nan) -> Array:
        """By configuration and seed. Seeds pool only within a configuration."""
        (configurations, rows), (seeds, columns) = self._axes
        grid = np.full((len(configurations), len(seeds)), missing)
        grid[rows, columns] = values
        return grid

    def _column(self, name: str) -> Array:
        if name.startswith("-"):
            return 0 - self._column(name[1:])
        return self._grid(self.results[name].to_numpy(float) if name in self.results else np.nan)

    def _is(self, *statuses: str) -> Array:
        return self._grid(self.results["status"].isin(statuses), False)

    @cached_property
    def scores(self) -> pd.DataFrame:
        (configurations, _), (seeds, _) = self._axes
        values = np.where(self._is("finished"), self._column(self.metric), np.nan)
        return pd.DataFrame(values, configurations, seeds)

    @cached_property
    def is_exact(self) -> Array:
        """By configuration. Planners take no steps, and their returns aren't sampled."""
        exact = (self._column("steps") == 0) & ~np.isnan(self._column("eval_illegal_moves"))
        return (exact == self._grid(True, False)).all(axis=1)

    @cached_property
    def evidence(self) -> Evidence:
        """In the table's order."""
        floors = np.where(self.is_exact, np.nan, self._floors)
        found = Evidence.of(self.scores.to_numpy(), self._is(*LOST), floors, self.is_staged)
        return found.at(self.scores.index.get_indexer(self._rows["configuration"]))

    @cached_property
    def _floors(self) -> Array:
        """A seed that fails may end as badly as any did, or as its configuration began."""
        floors = np.full(len(self.scores), np.fmin.reduce(self.scores.to_numpy(), axis=None))
        if self.metric == "eval_return":
            floors = np.fmin(floors, statistics.medians(self._column("worst_return")))
        best = np.fmax.reduce(self.scores.to_numpy(), axis=None)
        # If nothing ever did worse than the best, a failure is still worth fearing.
        return floors - abs(best) if best - np.fmin.reduce(floors) < TINY else floors

    @property
    def floor(self) -> float:
        return float(np.fmin.reduce(self._floors))

    @cached_property
    def margin(self) -> float:
        best = self._rows["mean"].fillna(self._rows["survivors_mean"]).iat[0]
        return statistics.margin_for(self.margin_setting, best, self.floor)

    @cached_property
    def gaps(self) -> Contrast:
        """The leader against each row of the table."""
        places = np.arange(len(self._rows))[:, None]
        return contrast(self.evidence.at([0]), self.evidence.at(places), pairs(len(places)))

    @cached_property
    def _rows(self) -> pd.DataFrame:
        rows = self._by_configuration()
        # Configurations that lost trials rank below the rest. Of equal means, the quicker is first.
        means = rows["mean"].fillna(rows["survivors_mean"])
        order = np.lexsort(
            (
                rows["steps_to_threshold"].fillna(np.inf),
                -means.round(9).fillna(-np.inf),
                (rows["lost"] / (rows["lost"] + rows["seeds"])).fillna(0),
                means.isna(),
            )
        )
        return rows.iloc[order].reset_index(drop=True)

    @cached_property
    def table(self) -> pd.DataFrame:
        gaps, table = self.gaps, self._rows.copy()
        is_shown = table["mean"].notna() & (table.index > 0)
        table["difference"] = np.where(is_shown, -gaps.value, np.nan)
        table["difference_low"] = np.where(is_shown, -gaps.safe_high, np.nan)
        table["difference_high"] = np.where(is_shown, -gaps.safe_low, np.nan)
        table.insert(0, "rank", range(1, len(table) + 1))
        return table

    @np.errstate(invalid="ignore", divide="ignore")
    def _by_configuration(self) -> pd.DataFrame:
        column, scores, (numbers, places) = self._column, self.scores.to_numpy(), self._axes[0]
        has_ended, is_lost = self._is("finished", *LOST), self._is(*LOST)
        ended, lost, seeds = (each.sum(axis=1) for each in (has_ended, is_lost, ~np.isnan(scores)))
        values = np.where(np.c_[lost > 0], np.nan, scores)  # a mean over survivors would flatter
        mean, low, high = statistics.mean_intervals(values)
        # Identical scores have no spread to make an interval from, which isn't to be certain.
        has_interval = self.is_exact | ~statistics.are_identical(values)
        waits = np.where(has_ended, np.fmin(column("steps_to_threshold"), np.inf), np.nan)
        wait, has_trained = (
            statistics.medians(waits),
            (has_ended & (column("steps") > 0)).any(axis=1),
        )
        optimum = np.fmax.reduce(column("optimal_return"), axis=1)
        optimum = optimum if self.metric == "eval_return" else optimum * np.nan
        threshold = np.fmax.reduce(column("threshold"), axis=1)
        failures = (has_ended & (is_lost | (column("eval_return") < np.c_[threshold]))).sum(axis=1)
        is_judged = np.isfinite(threshold) | (lost == np.bincount(places))
        count = np.where((ended > 0) & is_judged, ended, np.nan)
        firsts = np.unique(places, return_index=True)[1]
        rows = {
            "configuration": numbers,
            **{key: self.results[key].array[firsts] for key in self.keys},
            "seeds": seeds,
            "mean": mean,
            "low": np.where(has_interval, low, np.nan),
            "high": np.where(has_interval, high, np.nan),
            "iqm": statistics.interquartile_means(values),
            "lost": lost,
            "survivors_mean": np.where(lost > 0, np.nansum(scores, axis=1) / seeds, np.nan),
            "failure_rate": failures / count,
            "failure_rate_high": np.where(
                self.is_exact, failures / count, statistics.highest_rate(failures, count)
            ),
            "threshold": threshold,
            "steps_to_threshold": np.where(has_trained & np.isfinite(wait), wait, np.nan),
            "optimum": optimum,
            "shortfall": optimum - mean,
        }
        if self.weights != "last":
            keeps_best = np.c_[np.isin(numbers, list(self.kept_best))]
            last = np.where(keeps_best, column("last_return"), column("eval_return"))
            rows["last_return"] = last.sum(axis=1, where=has_ended) / ended
        if "eval_reward_per_step" in self.results and (self.results["eval_truncated"] == 1).all():
            rates = np.where(np.isnan(values), np.nan, column("eval_reward_per_step"))
            rows["reward_per_step"] = statistics.mean_intervals(rates)[0]
        if "study" in self.results:
            names = self.results.groupby("configuration")["study"].unique()
            rows["study"] = list(map(", ".join, names))
        return pd.DataFrame(rows)

    @cached_property
    def factors(self) -> dict[str, list[str]]:
        """The keys that vary, by name. Those that only ever move together count as one."""
        rows, groups = self._rows.sort_values("configuration"), dict[bytes, list[str]]()
        for key in self.keys:
            if (codes := pd.factorize(rows[key])[0]).any():
                groups.setdefault(codes.tobytes(), []).append(key)
        return {" & ".join(keys): keys for keys in groups.values()}

    def _values(self, factor: str) -> pd.Series:
        first, *others = (self._rows[key] for key in self.factors[factor])
        return (
            first.astype(str).str.cat([o.astype(str) for o in others], " & ") if others else first
        )

    @cached_property
    def levels(self) -> dict[str, list[Any]]:
        """Each factor's values."""
        as_swept = self._rows["configuration"].argsort()
        return {factor: ordered(self._values(factor).iloc[as_swept]) for factor in self.factors}

    @cached_property
    def codes(self) -> pd.DataFrame:
        """For each row of the table and each factor, the place of its value in `levels`."""
        found = {f: pd.Index(v).get_indexer(self._values(f)) for f, v in self.levels.items()}
        return pd.DataFrame(found, self._rows.index)

    def places(self, factors: Sequence[str]) -> Array:
        """Rows of the table, by these factors' values and the others' combination; else −1."""
        rest = variance.cells(self.codes, [other for other in self.factors if other not in factors])
        places = np.full([*(len(self.levels[f]) for f in factors), rest.max() + 1], -1)
        places[*(self.codes[factor] for factor in factors), rest] = self.codes.index
        return places

    @cached_property
    def effects(self) -> list[Effect]:
        return [Effect(self, factor) for factor in self.factors]

    @cached_property
    def interactions(self) -> list[Interaction]:
        separate = [effect for effect in self.effects if not effect.is_confounded]
        weakest_first = sorted(separate, key=lambda effect: np.nan_to_num(effect.share))
        keys = [effect.key for effect in weakest_first]
        return [Interaction(self, pair) for pair in itertools.combinations(keys, 2)]

    @property
    def questions(self) -> int:
        """They share the error rate: each factor is one, and all their interactions are one."""
        return len(self.factors) + (len(self.factors) > 1)

    @cached_property
    def is_equal(self) -> Array:
        """By row: not clearly worse than the leader, and within the margin of it."""
        is_close = self.gaps.is_within(self.margin) & ~self.gaps.first_is_better
        return is_close & self.has_enough & (self.table.index > 0)

    @cached_property
    def is_open(self) -> Array:
        """By row: neither clearly worse than the leader, nor equal to it."""
        return ~(self.gaps.first_is_better | self.is_equal) & (self.table.index > 0)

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
        best = self.table.iloc[0]
        is_clear = len(self.table) > 1 and self.gaps.first_is_better[1:].all()
        return (
            int(best["configuration"])
            if is_clear and self.has_enough and not best["lost"]
            else None
        )

    @property
    def typical_trial(self) -> int | None:
        """The best configuration's median trial, rather than its luckiest."""
        row = self.median_row(0)
        return None if row is None else int(row["trial"])

    def median_row(self, place: int) -> pd.Series | None:
        results = self.results
        own = results[results["configuration"] == self._rows["configuration"].iat[place]]
        trials = own[own["status"] == "finished"].sort_values("eval_return", kind="stable")
        return trials.iloc[len(trials) // 2] if len(trials) else None

    @property
    def fewest_seeds(self) -> int:
        return int((self.table["seeds"] + self.table["lost"]).min())

    @property
    def has_enough(self) -> bool:
        return self.fewest_seeds >= ENOUGH_SEEDS

    @cached_property
    def corrected_score(self) -> float:
        contenders = self.table["configuration"][self.table["mean"].notna()]
        if len(contenders) < 2 or self.table["seeds"].max() < 2:
            return np.nan
        return min(
            statistics.winners_score(self.scores.loc[contenders].to_numpy()),
            self.table["mean"].iat[0],
        )
