"""What a report says about a hyperparameter search."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from rlbench.errors import UserError
from rlbench.report import statistics
from rlbench.report.collection import Collection
from rlbench.report.evidence import TINY, contrast
from rlbench.report.plots import COLOURS, label_levels
from rlbench.report.ranking import Ranking, ordered
from rlbench.report.verdict import score
from rlbench.report.wording import number, span
from rlbench.study.folder import Folder

TUNED = Path("conf", "experiment", "tuned.yaml")


def winner_folder(search: Folder, candidate: int) -> Path:
    return search.path / f"winner_{candidate}"


def final_test(folder: Folder) -> Folder:
    """What stands for a study in a comparison. A search's candidates are flattered."""
    if "search" not in folder.manifest:
        return folder
    if (test := _finished_test(folder, Collection([folder]).rankings[0])) is None:
        raise UserError(f"{folder.path} is an unfinished search. Finish it with `rlbench resume`.")
    return test


def _finished_test(search: Folder, candidates: Ranking) -> Folder | None:
    test = Folder(winner_folder(search, int(candidates.table["configuration"].iat[0])))
    return test if test.is_study and (test.results()["status"] != "stopped").all() else None


class FinalTest:
    """The winner against the starting settings, on fresh seeds."""

    def __init__(self, folder: Folder) -> None:
        [self.ranking] = Collection([folder]).rankings
        table, evidence = self.ranking.table, self.ranking.evidence
        places = [int(table.index[table["settings"] == name][0]) for name in ("tuned", "starting")]
        self.rows = table.loc[places]
        tuned, starting = (evidence.at([place]) for place in places)
        self.gain, self.loss = contrast(tuned, starting), contrast(starting, tuned)

    @property
    def is_worse(self) -> bool:
        """Clearly or not: nothing speaks for leaving the starting settings."""
        tuned, starting = self.rows["lost"]
        scores_less = self.gain.value < -TINY and not self.gain.second_is_lost_more
        return bool(tuned > starting or scores_less)

    def sentences(self) -> Iterator[str]:
        for _, row in self.rows.iterrows():
            count, name = int(row["seeds"] + row["lost"]), row["settings"]
            if row["lost"]:
                yield f"On {count} fresh seeds, the {name} settings lost {row['lost']} trials."
                continue
            solved = f"; {count * (1 - row['failure_rate']):.0f} reach {number(row['threshold'])}"
            yield (
                f"On {count} fresh seeds, the {name} settings' {self.ranking.measure} is "
                f"{score(row)}{solved if np.isfinite(row['threshold']) else ''}."
            )
        is_gain, is_loss = (
            self.ranking.has_enough and gap.first_is_better for gap in (self.gain, self.loss)
        )
        finding = "a gain" if is_gain else "a loss" if is_loss else "no clear difference"
        if self.rows["lost"].any():
            yield f"Counting the lost trials, tuning made {finding}."
        else:
            interval = span(self.gain.safe_low, self.gain.safe_high)
            yield f"Tuned minus starting is {number(self.gain.value)} ({interval}): {finding}."


def conclusion(search: Folder, candidates: Ranking) -> list[str]:
    said = [
        f"The best of {len(candidates.table)} candidates is {candidates.labels[0]}. It scored "
        f"{number(candidates.table['mean'].iat[0])} in the search, which being picked flatters."
    ]
    if (folder := _finished_test(search, candidates)) is None:
        return [*said, "It has yet to be measured on fresh seeds."]
    test, own = FinalTest(folder), shlex.quote(str(search.path / TUNED.parts[0]))
    advice = f"To use it: rlbench train --config-dir {own} experiment={TUNED.stem}"
    if test.is_worse:
        advice = "It did worse on fresh seeds, so keep the starting settings."
    return [*said, *test.sentences(), advice]


def progress(axes: Axes, ranked: Ranking) -> None:
    table = ranked.table.sort_values("configuration")
    _dots(axes, table["configuration"].to_numpy() + 1, table["mean"].to_numpy(), ranked)
    best = table["mean"].cummax().ffill()
    axes.step(table["configuration"] + 1, best, where="post", color=COLOURS[1])
    axes.set(title="Each candidate, and the best so far", xlabel="candidate")


def scatter(axes: Axes, ranked: Ranking, key: str, is_log: bool | None) -> None:
    """`is_log` is None for a list of choices."""
    x = ranked.table[key].to_numpy()
    if is_log is None:
        levels = ordered(ranked.table[key])
        jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
        x = np.array([levels.index(level) for level in x]) + jitter
        label_levels(axes, levels)
    axes.set(title=f"Candidates by {key}; the star is the best", xlabel=key)
    if is_log:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    _dots(axes, x, ranked.table["mean"].to_numpy(), ranked)
    axes.plot(x[0], ranked.table["mean"].iat[0], "*", color=COLOURS[1], markersize=12)


def _dots(axes: Axes, x: statistics.Array, means: statistics.Array, ranked: Ranking) -> None:
    axes.plot(x, means, "o", color=COLOURS[0], markersize=4, alpha=0.6)
    axes.set_ylabel(ranked.measure)
    axes.grid(alpha=0.25)
