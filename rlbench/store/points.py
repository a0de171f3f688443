"""From the loop's points to the tables of curves, evaluations and summaries."""

from typing import Any

import numpy as np
import pyarrow as pa

from rlbench.core import curves
from rlbench.core.state import BIN, POINT
from rlbench.store.files import Array
from rlbench.store.tables import SCHEMAS, SUMMARY_POINTS, Records, joined


def curve_tables(episodes: Array, evaluations: Array, axis: str) -> Records:
    """Both arrays are in the order of the trials."""
    summaries = [
        _table("summaries", _summary(points, axis), is_evaluation=is_evaluation)
        for points, is_evaluation in ((episodes, False), (evaluations, True))
    ]
    return {
        "curves": _table("curves", episodes),
        "tests": _table("tests", evaluations, length=evaluations["episode_steps"]),
        "summaries": joined("summaries", summaries),
    }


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
