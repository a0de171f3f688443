"""A configuration's curves: thinned, and averaged over its seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlbench.report.statistics import Array, t_quantile
from rlbench.study.folder import Columns, Folder

CURVES = {
    "train/reward": ("curves", "reward"),
    "train/shaped_reward": ("curves", "shaped_reward"),
    "train/loss": ("curves", "loss"),
    "train/episode_steps": ("curves", "episode_steps"),
    "train/epsilon": ("curves", "epsilon"),
    "eval/reward": ("tests", "reward"),
    "eval/length": ("tests", "length"),
}
_MOST_HELD = 64  # trials whose whole curves are in memory at once


class Curve(NamedTuple):
    x: Array
    mean: Array
    margin: Array  # of a 95% interval at each point; NaN for one seed


def summarise(owned: Sequence[tuple[Folder, int]], axis: str, points: int) -> dict[str, Curve]:
    """A point is the mean since the point before. A trial that has finished keeps its last value,
    so that the slow ones don't take over the mean; one that was stopped ends the curve."""
    results = [folder.result(trial) for folder, trial in owned]
    trials = [at for at, result in zip(owned, results, strict=True) if result["status"] != "failed"]
    ends = [result.get(f"{axis}s", 0) for result in results if result["status"] != "failed"]
    stops = [result.get(f"{axis}s", 0) for result in results if result["status"] == "stopped"]
    end, curves = min(stops) if stops else max(ends, default=0), {}
    for kind in ("curves", "tests"):
        names = {name: column for name, (source, column) in CURVES.items() if source == kind}
        held = [folder.table(kind, trial) for folder, trial in trials[:_MOST_HELD]]
        grid = _grid([table[axis] for table in held if table], end, points)
        rows = [_thin(table, axis, list(names.values()), grid) for table in held]
        rows += [
            _thin(folder.table(kind, t), axis, list(names.values()), grid)
            for folder, t in trials[_MOST_HELD:]
        ]
        for i, name in enumerate(names):
            if (curve := _average(grid, np.array([row[i] for row in rows]))) is not None:
                curves[name] = curve
    return curves


def _grid(positions: list[Array], end: int, points: int) -> Array:
    if positions and max(map(len, positions)) <= points:
        distinct = np.unique(np.concatenate(positions))
        if len(distinct) <= points:
            return distinct[distinct <= end]
    count = min(points, 2 * max(map(len, positions), default=0), end)
    return np.unique(np.linspace(0, end, count + 1)[1:].round().astype(np.int64))


def _thin(table: Columns, axis: str, columns: list[str], grid: Array) -> Array:
    thinned = np.full((len(columns), len(grid)), np.nan)
    cuts = np.searchsorted(table[axis], grid, side="right") if table else np.zeros(0, int)
    ends, which = np.unique(cuts[cuts > 0], return_inverse=True)
    if len(ends):
        starts = np.concatenate([[0], ends[:-1]])
        for row, column in zip(thinned, columns, strict=True):
            values, counts = table[column][: ends[-1]], ends - starts
            if not (known := np.isfinite(values)).all():
                values = np.where(known, values, 0)
                counts = np.add.reduceat(known, starts, dtype=int)
            with np.errstate(invalid="ignore"):
                row[cuts > 0] = (np.add.reduceat(values, starts, dtype=float) / counts)[which]
    return thinned


def _average(grid: Array, rows: Array) -> Curve | None:
    if not np.isfinite(rows).any():
        return None
    seen = np.isfinite(rows).any(axis=0)
    rows = rows[:, seen]
    counts, mean = np.isfinite(rows).sum(axis=0), np.nanmean(rows, axis=0)
    margin = np.full(len(mean), np.nan)
    if (several := counts > 1).any():
        spread = np.nanstd(rows[:, several], axis=0, ddof=1)
        counts = counts[several]
        margin[several] = t_quantile(counts - 1) * spread / np.sqrt(counts)
    return Curve(grid[seen], mean, margin)
