"""A configuration's curves: its seeds' stored summaries, averaged. Whole curves aren't read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlbench.analysis.statistics import Array, t_quantile
from rlbench.store.folder import Folder
from rlbench.store.tables import SUMMARY_POINTS, Columns, as_columns, joined

CURVES = {
    "train/reward": (False, "reward"),
    "train/shaped_reward": (False, "shaped_reward"),
    "train/loss": (False, "loss"),
    "train/episode_steps": (False, "episode_steps"),
    "train/epsilon": (False, "epsilon"),
    "eval/reward": (True, "reward"),
    "eval/length": (True, "episode_steps"),
}
"""Whether each is of evaluations, and its column in the summaries."""
_MOST_HELD = 1024  # trials whose summaries are in memory at once
_READ_AHEAD = 512


class Curve(NamedTuple):
    x: Array
    mean: Array
    low: Array  # of a 95% interval at each point, kept within what was seen; NaN for one seed
    high: Array

    def smoothed(self, points: int) -> "Curve":
        """A centred moving average, whose window narrows at the ends so that they don't shift."""
        places = np.arange(len(self.x))
        reach = np.minimum(points // 2, np.minimum(places, places[::-1]))
        sums = (np.append(0, np.nancumsum(values)) for values in self[1:])
        means = ((s[places + reach + 1] - s[places - reach]) / (2 * reach + 1) for s in sums)
        counts = np.append(0, np.isnan(self.low).cumsum())
        mean, *ends = means
        is_known = counts[places + reach + 1] == counts[places - reach]
        return Curve(self.x, mean, *(np.where(is_known, end, np.nan) for end in ends))


def averaged(curves: Sequence[Curve]) -> Curve:
    """Of several configurations, where they all have values.

    They share their seeds, so their errors may add up. The mean of their bands allows for that.
    """
    shortest = min(curves, key=lambda curve: curve.x[-1]).x
    x = shortest[shortest >= max(curve.x[0] for curve in curves)]
    rows = [[np.interp(x, curve.x, values) for values in curve[1:]] for curve in curves]
    return Curve(x, *np.mean(rows, axis=0))


class Summaries:
    """Reads ahead, since one block holds many configurations. Ask in the order of the trials."""

    def __init__(self) -> None:
        self._held: tuple[Folder | None, Array, Columns] = None, np.zeros(0), {}

    def of(self, folder: Folder, trials: Array) -> Columns:
        if self._held[0] != folder or not np.isin(trials, self._held[1]).all():
            ahead = np.arange(trials[0], min(trials[0] + _READ_AHEAD, folder.trial_count))
            wanted = np.union1d(trials, ahead)
            self._held = folder, wanted, _read(folder, wanted)
        columns = self._held[2]
        first, stop = np.searchsorted(columns["trial"], [trials[0], trials[-1] + 1])
        rows = first + np.flatnonzero(np.isin(columns["trial"][first:stop], trials))
        return {name: column[rows] for name, column in columns.items()}


def _read(folder: Folder, trials: Array) -> Columns:
    return as_columns(joined("summaries", folder.stored.pieces("summaries", trials)))


Reader = Callable[[Folder, Array], Columns]


def mean_curves(
    owned: Sequence[tuple[Folder, pd.DataFrame]], axis: str, points: int, read: Reader = _read
) -> dict[str, Curve]:
    """Of the trials that have these rows of results, each in its folder.

    A point is the mean since the point before. A trial that has finished keeps its last value, so
    that the slow ones don't take over the mean; one that was stopped ends the curve.
    """
    owned = [(folder, rows[rows["status"] != "failed"]) for folder, rows in owned]
    results = pd.concat(rows for _, rows in owned)
    ends, is_stopped = results[f"{axis}s"].fillna(0).to_numpy(int), results["status"] == "stopped"
    end = ends[is_stopped].min() if is_stopped.any() else ends.max(initial=0)
    grids: dict[bool, Array] = {}
    moments: dict[str, _Moments] = {}
    for is_evaluation, whole in _summaries(owned, read):
        if is_evaluation not in grids:
            grids[is_evaluation] = _grid(whole, axis, end, ends.max(), min(points, SUMMARY_POINTS))
        is_reached = whole[axis] <= grids[is_evaluation].max(initial=-1)
        if not is_reached.any():
            continue
        summary = whole if is_reached.all() else {n: c[is_reached] for n, c in whole.items()}
        names = {name: c for name, (kind, c) in CURVES.items() if kind == is_evaluation}
        if is_evaluation:  # the values of env.info
            names |= {c.replace("_", "/", 1): c for c in summary if c.startswith("eval_")}
        for name, rows in _on_grid(summary, axis, grids[is_evaluation], names):
            moments.setdefault(name, _Moments()).add(rows)
    found = {name: each.curve(grids[name.startswith("eval/")]) for name, each in moments.items()}
    return {name: curve for name, curve in found.items() if len(curve.x)}


def _summaries(
    owned: Sequence[tuple[Folder, pd.DataFrame]], read: Reader
) -> Iterator[tuple[bool, Columns]]:
    """In slices that don't depend on the blocks, so that neither does the rounding."""
    for folder, rows in owned:
        trials = np.sort(rows["trial"].to_numpy())
        for first in range(0, len(trials), _MOST_HELD):
            columns = read(folder, trials[first : first + _MOST_HELD])
            for kind in (False, True):
                wanted = np.flatnonzero(columns["is_evaluation"] == kind)
                if len(wanted):
                    yield kind, {name: column[wanted] for name, column in columns.items()}


def _grid(summary: Columns, axis: str, end: int, furthest: int, points: int) -> Array:
    longest = np.unique(summary["trial"], return_counts=True)[1].max()
    count = min(points, 2 * int(longest), int(end))
    if summary["count"].max() > 1:  # on the edges of the widest bins
        unit = 1 << (int(max(furthest - 1, 0)) // SUMMARY_POINTS).bit_length()
        width = unit * max(1, -(-end // (unit * max(1, count))))
        edges = np.arange(width, end + 1, width)
        return np.union1d(edges, [end]) if end == furthest else edges
    if longest <= points and len(distinct := np.unique(summary[axis])) <= points:
        return distinct[distinct <= end]
    return np.unique(np.linspace(0, end, count + 1)[1:].round().astype(np.int64))


def _on_grid(
    summary: Columns, axis: str, grid: Array, columns: Mapping[str, str]
) -> Iterator[tuple[str, Array]]:
    """For each name, an array indexed [trial, point]."""
    places = np.searchsorted(grid, summary[axis])
    owners = np.cumsum(np.diff(summary["trial"], prepend=-1) != 0) - 1
    cells = owners * len(grid) + places
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    latest = np.full((owners[-1] + 1, len(grid)), -1)
    latest.flat[cells[starts]] = np.arange(len(starts))
    latest = np.maximum.accumulate(latest, axis=1)
    for name, column in columns.items():
        is_known = np.isfinite(summary[column])
        weights, values = summary["count"] * is_known, np.where(is_known, summary[column], 0)
        with np.errstate(invalid="ignore"):
            means = np.add.reduceat(weights * values, starts) / np.add.reduceat(weights, starts)
        yield name, np.append(means, np.nan)[latest]


class _Moments:
    """Sums over trials. They are of differences from a guess, so the variance keeps its digits."""

    def __init__(self) -> None:
        self.guess: Any = None
        self.sums: Any = 0
        self.least, self.most = np.inf, -np.inf

    def add(self, rows: Array) -> None:
        is_known = ~np.isnan(rows)
        self.least = np.fmin.reduce(rows, axis=None, initial=self.least)
        self.most = np.fmax.reduce(rows, axis=None, initial=self.most)
        if self.guess is None:
            self.guess = np.nansum(rows, axis=0) / is_known.sum(axis=0).clip(1)
        errors = np.where(is_known, rows - self.guess, 0)
        squares = np.einsum("ij,ij->j", errors, errors)
        self.sums = self.sums + np.array([is_known.sum(axis=0), errors.sum(axis=0), squares])

    def curve(self, grid: Array) -> Curve:
        seen = self.sums[0] > 0
        count, total, squares = self.sums[:, seen]
        margin = np.full(len(count), np.nan)
        if (count > 1).any():
            with np.errstate(invalid="ignore", divide="ignore"):
                variance = (squares - total**2 / count).clip(0) / (count - 1)
                margin = t_quantile(count - 1) * np.sqrt(variance / count)
        mean = self.guess[seen] + total / count
        return Curve(
            grid[seen], mean, *np.clip([mean - margin, mean + margin], self.least, self.most)
        )
