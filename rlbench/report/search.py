"""What a report says about a hyperparameter search."""

import shlex
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from rlbench.report import statistics
from rlbench.report.plots import COLOURS, label_levels
from rlbench.report.ranking import Ranking, number, ordered, rank, span
from rlbench.study.folder import Folder

TUNED = Path("conf", "experiment", "tuned.yaml")


def winner_folder(search: Folder, candidate: int) -> Path:
    return search.path / f"winner_{candidate}"


def conclusion(search: Folder, candidates: Ranking) -> list[str]:
    best = candidates.table.iloc[0]
    said = [
        f"The best of {len(candidates.table)} candidates is {candidates.labels[0]}. "
        f"It scored {number(best['mean'])} in the search, which being picked as best flatters."
    ]
    fresh = Folder(winner_folder(search, int(best["configuration"])))
    if not fresh.is_study or (fresh.results()["status"] == "stopped").any():
        return [*said, "It has yet to be measured on fresh seeds."]
    pair = rank(fresh.results(), ["settings"], candidates.metric)[0]
    rows = pair.table.set_index("settings")
    for name, row in rows.loc[["tuned", "starting"]].iterrows():
        count = int(row["seeds"] + row["lost"])
        solved = f"; {count * (1 - row['failure_rate']):.0f} reach {number(row['threshold'])}"
        said.append(
            f"On {count} fresh seeds, the {name} settings score {number(row['mean'])} "
            f"(95% interval {span(row['low'], row['high'])})"
            f"{solved if np.isfinite(row['threshold']) else ''}"
            f"{f'; {row.lost:.0f} failed or diverged' if row['lost'] else ''}."
        )
    tuned, starting = pair.scores.to_numpy()
    gain = statistics.difference(tuned, starting, 1)
    is_clear = count >= statistics.ENOUGH_SEEDS and (gain.low > 0 or gain.high < 0)
    finding = "no clear difference" if not is_clear else "a gain" if gain.low > 0 else "a loss"
    return [
        *said,
        f"Tuned minus starting is {number(gain.value)} ({span(gain.low, gain.high)}): {finding}.",
        "To use it: rlbench train --config-dir "
        f"{shlex.quote(str(search.path / TUNED.parts[0]))} experiment={TUNED.stem}",
    ]


def progress(axes: Axes, ranked: Ranking) -> None:
    table = ranked.table.sort_values("configuration")
    _dots(axes, table["configuration"].to_numpy() + 1, table["mean"].to_numpy(), ranked)
    best = table["mean"].where(table["lost"] == 0).cummax().ffill()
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
