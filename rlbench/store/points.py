"""From the loop's points to the tables of curves, evaluations and summaries."""

from typing import Any

import numpy as np
import pyarrow as pa

from rlbench.core import curves
from rlbench.core.state import BIN, POINT
from rlbench.store.files import Array
from rlbench.store.tables import SCHEMAS, SUMMARY_POINTS, Columns, Records, as_columns, joined


def curve_tables(episodes: Array, evaluations: Array, infos: Columns, axis: str) -> Records:
    """All are in the order of the trials. `infos` has more columns for the evaluations."""
    tests = _table("tests", evaluations, length=evaluations["episode_steps"])
    summary = _table("summaries", _summary(evaluations, axis), is_evaluation=True)
    for name, column in infos.items():
        points = evaluations.copy()
        points["reward"] = column
        tests = tests.append_column(name, pa.array(column))
        summary = summary.append_column(name, pa.array(_summary(points, axis)["reward"]))
    of_training = _table("summaries", _summary(episodes, axis), is_evaluation=False)
    return {
        "curves": _table("curves", episodes),
        "tests": tests,
        "summaries": joined("summaries", [of_training, summary]),
    }


def as_points(columns: Columns) -> Array:
    """From the columns of curves/ or tests/."""
    points = np.zeros(len(columns["step"]), POINT)
    points["count"] = 1
    for name, column in columns.items():
        points["episode_steps" if name == "length" else name] = column
    return points


def summarised(records: Records, axis: str) -> Records:
    """With their summaries made anew."""
    tests = as_columns(records["tests"])
    infos = {name: tests.pop(name) for name in list(tests) if name.startswith("eval_")}
    episodes = as_points(as_columns(records["curves"]))
    return records | curve_tables(episodes, as_points(tests), infos, axis)


def _summary(points: Array, axis: str) -> Array:
    span = points["trial"][-1] - points["trial"][0] + 1 if len(points) else 0
    out = np.empty(min(len(points), span * SUMMARY_POINTS), POINT)
    return out[: curves.summarise(points, axis == "episode", SUMMARY_POINTS, np.zeros(1, BIN), out)]


def _table(kind: str, points: Array, **others: Any) -> pa.Table:
    columns = [
        np.ascontiguousarray(np.broadcast_to(others[n], len(points)) if n in others else points[n])
        for n in SCHEMAS[kind].names
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMAS[kind])
