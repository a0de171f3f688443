"""What a claim can be about: a column of results.csv, or one of these."""

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rlbench.analysis.ranking import MEASURES
from rlbench.analysis.statistics import Array
from rlbench.store.folder import Folder
from rlbench.store.tables import Columns, as_columns

if TYPE_CHECKING:
    from rlbench.analysis.collection import Collection

ACROSS_TASKS = "normalised_score"
SHARES = ("eval_truncated", "detour_rate")
QUANTITIES = MEASURES | {
    "late_train_return": "mean return in the last fifth of training",
    "late_eval_return": "mean evaluation return in the second half of training",
    "loss_swing": "change in the log loss from one episode to the next",
    "detour_rate": "share of training episodes that take more than one step",
    "settling_episode": "first training episode that is nearly as short as the late ones",
    "shortfall": "gap from the final return to the best possible one",
    "optimal_return": "best possible return",
    "eval_length": "length of a final episode",
    "eval_longest": "length of the longest final episode",
    "eval_truncated": "share of final episodes that reach the time limit",
    "eval_illegal_moves": "number of illegal moves in a final episode",
}


def _loss_swing(curve: Columns) -> float:
    loss = curve["loss"][curve["loss"] > 0]
    return float(np.abs(np.diff(np.log(loss))).mean()) if _is_whole(curve) else np.nan


def _detour_rate(curve: Columns) -> float:
    return (curve["episode_steps"] > 1).mean() if _is_whole(curve) else np.nan


def _settling_episode(curve: Columns) -> float:
    """The first that is at most half as long again as a usual late one."""
    lengths = curve["episode_steps"]
    usual = np.median(lengths[len(lengths) * 4 // 5 :])
    return (lengths <= 1.5 * usual).argmax() + 1 if _is_whole(curve) else np.nan


def _is_whole(curve: Columns) -> bool:
    """A bin's mean says nothing of single episodes."""
    return bool((curve["count"] == 1).all())


def _late_train_return(curve: Columns) -> float:
    late = (curve["episode"] - curve["episode"][-1] * 4 // 5).clip(0, curve["count"])
    return np.average(curve["reward"], weights=late)


def _late_eval_return(evaluations: Columns) -> float:
    return evaluations["reward"][len(evaluations["reward"]) // 2 :].mean()


_FROM_TABLES: dict[str, tuple[str, Callable[[Columns], float]]] = {
    "late_train_return": ("curves", _late_train_return),
    "late_eval_return": ("tests", _late_eval_return),
    "loss_swing": ("curves", _loss_swing),
    "detour_rate": ("curves", _detour_rate),
    "settling_episode": ("curves", _settling_episode),
}


def _from_table(metric: str, folder: Folder, trials: Array) -> Iterator[tuple[int, float]]:
    table, measure = _FROM_TABLES[metric]
    for piece in folder.stored.pieces(table, trials):
        columns = as_columns(piece)
        cuts = np.flatnonzero(np.diff(columns["trial"], prepend=-1, append=-1))
        for start, stop in itertools.pairwise(cuts):
            curve = {name: column[start:stop] for name, column in columns.items()}
            yield curve["trial"][0], measure(curve)


def measured(metric: str, collection: "Collection") -> pd.Series:
    """For each row of the results. NaN where there is no value."""
    results = collection.results[collection.results["status"] == "finished"]
    trials = results["trial"]
    values = results.get(metric, trials * np.nan)
    if metric in _FROM_TABLES:
        values = trials.map(dict(_from_table(metric, collection.folders[0], trials.to_numpy())))
        is_whole = values.notna().groupby(results["configuration"]).transform("all")
        values = values.where(is_whole)  # a binned curve isn't a seed that fell short
    elif metric == "shortfall" and "optimal_return" in results:
        values = (results["optimal_return"] - results["eval_return"]).round(9)
    elif metric == ACROSS_TASKS and collection.aggregate:
        values = trials.map(collection.aggregate.trials.set_index("trial")["normalised"])
    return values.reindex(collection.results.index).astype(float)
