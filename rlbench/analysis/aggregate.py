"""One answer across several tasks, by the methods of Agarwal et al. (2021)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rlbench.analysis import statistics
from rlbench.analysis.evidence import LOST, TINY
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.statistics import RESAMPLES, Array
from rlbench.analysis.wording import listed, number, percent, span, with_span, within

TITLE = "All environments"
THRESHOLDS = np.arange(51) / 50
_MOST_RESAMPLED = 100  # settings; the rest get no intervals
_MOST_DRAWN = 2**22  # scores, in all the resamples of one setting
_WORST_FIRST = ["diverged", "failed", "stopped", "finished"]


def scale(ranking: Ranking) -> tuple[float, float]:
    """The scores that count as 0 and 1. A task that nothing solved mustn't reach 1."""
    aims = ranking.table[["optimum", "threshold"]] if ranking.metric == "eval_return" else []
    return ranking.floor, float(np.fmax.reduce(np.append(ranking.scores, aims)))


def resampled(scores: Array, stream: int) -> Array:
    """From [seed, task] to [resample, seed, task]. Each task's seeds are drawn apart."""
    rounds = int(np.clip(_MOST_DRAWN // scores.size, 50, RESAMPLES))
    draws = np.random.default_rng(stream).integers(0, len(scores), (rounds, *scores.shape))
    return scores[draws, np.arange(scores.shape[1])]


def interquartile_mean(scores: Array) -> Array:
    """Over the last two axes."""
    ordered = np.sort(scores.reshape(*scores.shape[:-2], -1))
    cut = ordered.shape[-1] // 4
    return ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1)


def probability_of_improvement(first: Array, second: Array) -> Array:
    """That a run of the first beats a run of the second on a task, with ties counting half."""
    from scipy.stats import rankdata

    count, other = first.shape[-2], second.shape[-2]
    ranks = rankdata(np.concatenate([first, second], axis=-2), axis=-2)[..., :count, :]
    return ((ranks.sum(axis=-2) - count * (count + 1) / 2) / (count * other)).mean(axis=-1)


def profile(scores: Array) -> Array:
    """The share of runs that score above each threshold."""
    return np.stack([(scores > each).mean(axis=(-2, -1)) for each in THRESHOLDS], axis=-1)


def interval(draws: Array) -> Array:
    return np.percentile(draws, [2.5, 97.5], axis=0)


@dataclass(frozen=True)
class Aggregate:
    tasks: Sequence[Ranking]

    @property
    def keys(self) -> list[str]:
        return list(self.tasks[0].keys)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Those of the settings that every task has, with their normalised scores."""
        tables = []
        for task in self.tasks:
            (zero, one), rows = scale(task), task.results
            cells = pd.MultiIndex.from_frame(rows[["configuration", "seed"]])
            score = task.scores.stack().reindex(cells).to_numpy()
            normalised = (score - zero) / (one - zero) if one - zero > TINY else 0 * score + 1
            rows = rows[["trial", "configuration", "seed", "status", *self.keys]]
            tables.append(
                rows.assign(task=task.title, score=score, zero=zero, one=one, normalised=normalised)
            )
        trials = pd.concat(tables, ignore_index=True)
        groups = trials.groupby(self.keys, sort=False, dropna=False) if self.keys else None
        trials["setting"] = groups.ngroup() if groups else 0
        # A planner has no score from training, and mustn't keep the learners from a verdict.
        unscored = trials["setting"][(trials["status"] == "finished") & trials["score"].isna()]
        trials = trials[~trials["setting"].isin(unscored)]
        return trials[trials.groupby("setting")["task"].transform("nunique") == len(self.tasks)]

    @property
    def is_possible(self) -> bool:
        is_distinct = not self.trials.duplicated(["setting", "task", "seed"]).any()
        return len(self.tasks) > 1 and is_distinct and len(self._shared) > 0

    @cached_property
    def _shared(self) -> pd.DataFrame:
        """A setting's seeds count only if every task has them."""
        sizes = self.trials.groupby(["setting", "seed"])["task"].transform("size")
        return self.trials[sizes == len(self.tasks)]

    @cached_property
    def ranking(self) -> Ranking:
        """By each seed's mean over the tasks, so that keys are judged as they are in one task."""
        trials = self._shared.assign(fate=self._shared["status"].map(_WORST_FIRST.index))
        seeds = trials.groupby(["setting", "seed"])
        rows = seeds[[*self.keys, "trial"]].first()
        rows["status"] = np.array(_WORST_FIRST)[seeds["fate"].min()]
        is_whole = seeds["normalised"].count() == len(self.tasks)
        rows["normalised_score"] = seeds["normalised"].mean().where(is_whole)
        first = self.tasks[0]
        share = first.margin_setting if str(first.margin_setting).endswith("%") else "5%"
        return Ranking(
            rows.reset_index().rename(columns={"setting": "configuration"}),
            self.keys,
            TITLE,
            "normalised_score",
            margin_setting=float(str(share)[:-1]) / 100,
            is_staged=first.is_staged,
            is_sample=first.is_sample,
            allows=first.allows,
        )

    @cached_property
    def scores(self) -> dict[int, Array]:
        """For each setting that lost no trial, its normalised scores by seed and task."""
        wide = self._shared.pivot(index=["setting", "seed"], columns="task", values="normalised")
        lost = set(self.trials["setting"][self.trials["status"].isin(LOST)])
        found = {setting: rows.to_numpy() for setting, rows in wide.dropna().groupby("setting")}
        return {setting: scores for setting, scores in found.items() if setting not in lost}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each setting, by interquartile mean."""
        columns = ["configuration", *self.keys, "seeds", "lost", "mean", "low", "high"]
        names = {"configuration": "setting", "low": "mean_low", "high": "mean_high"}
        table = self.ranking.table[columns].rename(columns=names)
        iqms = {setting: float(interquartile_mean(s)) for setting, s in self.scores.items()}
        table.insert(len(self.keys) + 3, "iqm", table["setting"].map(iqms).astype(float))
        table = table.sort_values("iqm", ascending=False, kind="stable")
        found = np.full((5, len(table)), np.nan)
        for place, setting in enumerate(table["setting"][table["iqm"].notna()]):
            best, scores = self.scores[table["setting"].iat[0]], self.scores[setting]
            found[2, place] = probability_of_improvement(best, scores) if place else np.nan
            if place < _MOST_RESAMPLED and min(len(scores), len(best)) > 1:
                ours, leaders = resampled(scores, 0), resampled(best, 1)
                found[:2, place] = interval(interquartile_mean(ours))
                pair = leaders[: len(ours)], ours[: len(leaders)]
                found[3:, place] = interval(probability_of_improvement(*pair)) if place else np.nan
        for offset, name in enumerate(("iqm_low", "iqm_high")):
            table.insert(len(self.keys) + 4 + offset, name, found[offset])
        for name, column in zip(("", "_low", "_high"), found[2:], strict=True):
            table[f"leader_wins{name}"] = column
        table.insert(0, "rank", range(1, len(table) + 1))
        return table

    @property
    def labels(self) -> list[str]:
        return [self.ranking.labels[place] for place in self.table.index]

    @cached_property
    def profiles(self) -> pd.DataFrame:
        """Of the leading settings."""
        tables = []
        for row in self.table.dropna(subset="iqm").head(8).to_dict("records"):
            scores = self.scores[row["setting"]]
            low, high = interval(profile(resampled(scores, 0)))
            found = {"threshold": THRESHOLDS, "share": profile(scores), "low": low, "high": high}
            tables.append(pd.DataFrame({k: row[k] for k in ["setting", *self.keys]} | found))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def sharing(self) -> tuple[float, float, float]:
        """The best score with each task tuned apart and with one setting (Adkins et al., 2024).

        Both are flattered by being picked, so the last is their gap on seeds that had no say.
        """
        most = max(map(len, self.scores.values()))
        grid = np.full((len(self.scores), most, len(self.tasks)), np.nan)
        for place, scores in enumerate(self.scores.values()):
            grid[place, : len(scores)] = scores
        means = np.nanmean(grid, axis=1)
        apart = np.mean([statistics.winners_score(each) for each in grid.transpose(2, 0, 1)])
        unpicked = apart - statistics.winners_score(grid.mean(axis=2))
        return means.max(axis=0).mean(), means.mean(axis=1).max(), unpicked

    def sentences(self) -> Iterator[str]:
        best, ranking = self.table.iloc[0], self.ranking
        if not self.scores:
            yield "No setting finished all its trials in every environment."
            return
        if not ranking.has_enough:
            yield f"Too few seeds ({ranking.fewest_seeds}) to judge across environments."
            return
        has = f"of {with_span(best['iqm'], best['iqm_low'], best['iqm_high'])}"
        if len(self.table) == 1:
            yield f"The normalised scores have an interquartile mean {has}."
        elif ranking.winner == best["setting"]:
            yield f"{self.labels[0]} beats every other setting, with an interquartile mean {has}."
        else:
            is_open = ranking.is_open.any() or ranking.winner is not None
            state = "No clear winner" if is_open else "The leaders are equal within the margin"
            yield f"{state}. {self.labels[0]} leads, with an interquartile mean {has}."
        if len(self.scores) > 1:
            second = self.table.iloc[1]
            yield (
                f"Its probability of improvement on {self.labels[1]} is "
                f"{percent(second['leader_wins'])} ({percent(second['leader_wins_low'])} to "
                f"{percent(second['leader_wins_high'])})."
            )
            apart, shared, unpicked = self.sharing()
            yield (
                f"With each environment tuned apart, the mean normalised score is {apart:.2f}. "
                f"One shared setting loses {apart - shared:.2f} of that; on new seeds, expect "
                f"a loss of about {max(0, unpicked):.2f}."
            )
        scales = [
            f"{number(z)} and {number(o)} for {t.title}" for t in self.tasks for z, o in [scale(t)]
        ]
        yield (
            f"Normalised scores of 0 and 1 stand for {listed(scales, 6)}. "
            f"Differences of up to {number(ranking.margin)} count as negligible."
        )

    def display_columns(self, most: int) -> dict[str, list[str]]:
        table = self.table.head(most)
        return {
            **{key: list(map(str, table[key])) for key in ["rank", *self.keys, "seeds"]},
            "IQM": list(map(within, table["iqm"], table["iqm_low"], table["iqm_high"])),
            "95% interval": list(map(span, table["iqm_low"], table["iqm_high"])),
            "mean": list(map(within, table["mean"], table["mean_low"], table["mean_high"])),
            "the leader wins": list(map(percent, table["leader_wins"])),
        }
