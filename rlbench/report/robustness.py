"""How trained policies fare as the environment's settings change."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rlbench.analysis import statistics
from rlbench.analysis.wording import number, span
from rlbench.report import plots
from rlbench.store.files import write_csv
from rlbench.store.folder import Folder


def summarise(
    results: pd.DataFrame, folder: Folder, swept: Sequence[str], metric: str
) -> pd.DataFrame:
    """A row for each configuration and combination of the swept values."""
    rows = []
    for (configuration, *values), trials in results.groupby(["configuration", *swept], sort=False):
        scores = trials[metric].to_numpy(float) if metric in trials else np.full(1, np.nan)
        mean, low, high = statistics.mean_interval(scores)  # none, if a trial has no policy
        label = folder.entries[configuration].label or "this configuration"
        optimum = trials["optimal_return"].iat[0] if metric == "eval_return" else np.nan
        rows.append((label, *values, len(trials), mean, low, high, optimum))
    columns = ["trained with", *swept, "seeds", metric, "low", "high", "optimum"]
    return pd.DataFrame(rows, columns=columns).sort_values("trained with", kind="stable")


def display_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    *keys, metric = table.columns[:-3]
    columns = {key: list(map(str, table[key])) for key in keys} | {
        metric: list(map(number, table[metric])),
        "95% interval": list(map(span, table["low"], table["high"])),
        "optimum": list(map(number, table["optimum"])),
    }
    return {k: v for k, v in columns.items() if set(v) - {"–", "this configuration"}}


def write(table: pd.DataFrame, folder: Folder) -> Path:
    """A table, and a plot against the first swept key. Returns the plot's PNG."""
    name = re.sub(r"[^\w.-]+", "_", " ".join(table.columns[1:-5]))[:200]
    (home := folder.path / "robustness").mkdir(exist_ok=True)
    write_csv(home / f"{name}.csv", table)
    plots.save(partial(_draw, table=table), home / name)
    return home / f"{name}.png"


def _draw(axes: Axes, table: pd.DataFrame) -> None:
    (trained, key, *others), metric = table.columns[:-5], table.columns[-4]
    levels, is_numeric = table[key].unique().tolist(), table[key].dtype.kind in "iuf"
    table = table.assign(x=table[key] if is_numeric else table[key].map(levels.index))
    curves = list(table.sort_values("x").groupby([trained, *others], sort=False))
    lines, labels = [], []
    for ((label, *values), rows), colour in zip(curves, plots.COLOURS, strict=False):
        errors = abs(rows[["low", "high"]].to_numpy().T - rows[metric].to_numpy())
        style = {"marker": "o", "markersize": 4, "capsize": 3, "linestyle": "-" * is_numeric}
        lines.append(axes.errorbar(rows["x"], rows[metric], errors, color=colour, **style))  # type: ignore[arg-type]
        labels.append(" ".join([str(label), *map("{}={}".format, others, values)]))
    if not others and table["optimum"].notna().all():
        rows = curves[0][1]
        lines += axes.plot(rows["x"], rows["optimum"], "k--", linewidth=0.8)  # type: ignore[arg-type]
        labels.append("optimum")
    if not is_numeric:
        plots.label_levels(axes, levels)
    some = f", for {len(plots.COLOURS)} of {len(curves)} curves" * (
        len(curves) > len(plots.COLOURS)
    )
    axes.set(title=f"Trained policies as {key} changes{some}", xlabel=key, ylabel=metric)
    axes.grid(alpha=0.25)
    if len(labels) > 1:
        plots.legend_below(axes, lines, [plots.shorten(label) for label in labels])
