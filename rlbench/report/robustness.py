"""How trained policies fare as the environment's settings change."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from rlbench.analysis import statistics
from rlbench.analysis.ranking import MEASURES
from rlbench.analysis.wording import number, span, within
from rlbench.report import drawing
from rlbench.report.chart import Axis, Chart, Series, look
from rlbench.store.files import write_csv
from rlbench.store.folder import Folder

_MOST_DRAWN = 8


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
        metric: list(map(within, table[metric], table["low"], table["high"])),
        "95% interval": list(map(span, table["low"], table["high"])),
        "optimum": list(map(number, table["optimum"])),
    }
    return {k: v for k, v in columns.items() if set(v) - {"–", "this configuration"}}


def write(table: pd.DataFrame, folder: Folder) -> Path:
    """A table, and a plot against the first swept key. Returns the plot's PNG."""
    name = re.sub(r"[^\w.-]+", "_", " ".join(table.columns[1:-5]))[:200]
    (home := folder.path / "robustness").mkdir(exist_ok=True)
    write_csv(home / f"{name}.csv", table)
    drawing.save(_chart(table), home / name)
    return home / f"{name}.png"


def _chart(table: pd.DataFrame) -> Chart:
    (trained, key, *others), metric = table.columns[:-5], table.columns[-4]
    levels, is_numeric = table[key].unique().tolist(), table[key].dtype.kind in "iuf"
    table = table.assign(x=table[key] if is_numeric else table[key].map(levels.index))
    curves, series = list(table.sort_values("x").groupby([trained, *others], sort=False)), []
    for place, ((label, *values), rows) in enumerate(curves[:_MOST_DRAWN]):
        name = " ".join([str(label), *map("{}={}".format, others, values)])
        x, y, low, high = rows[["x", metric, "low", "high"]].to_numpy(float).T
        series.append(
            Series(name, x, y, "linked" if is_numeric else "points", low, high, **look(place))
        )
    if not others and table["optimum"].notna().all():
        rows = curves[0][1]
        series.append(Series("optimum", rows["x"], rows["optimum"], "guide", colour="black"))
    some = f", for {_MOST_DRAWN} of {len(curves)} curves" * (len(curves) > _MOST_DRAWN)
    across = Axis(key) if is_numeric else Axis.of_names(key, levels)
    return Chart(
        key,
        f"Trained policies as {key} changes{some}",
        across,
        Axis(MEASURES.get(metric, metric)),
        series,
    )
