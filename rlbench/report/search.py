"""The plots of a hyperparameter search."""

import numpy as np
from matplotlib.axes import Axes

from rlbench.analysis import statistics
from rlbench.analysis.effects import ordered
from rlbench.analysis.ranking import Ranking
from rlbench.report.plots import COLOURS, label_levels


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
