"""The table of results.csv: what is stored of each trial, beside its settings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rlbench.store.files import Array
from rlbench.store.tables import ALWAYS_SHOWN, RESULT_ORDER, Columns, numbers


def as_frame(
    stored: pa.Table, trials: Columns, listings: Sequence[Mapping[str, Any]]
) -> pd.DataFrame:
    """`trials` has the first three columns. One that has yet to start counts as stopped."""
    found: dict[str, Any] = {**trials, **dict(_spread(stored, trials["trial"]))}
    found["status"] = np.where(pd.isna(found["status"]), "stopped", found["status"])
    present, places = np.unique(trials["configuration"], return_inverse=True)
    listed, swept = [listings[number] for number in present.tolist()], listings[0]["swept"]
    marks = dict.fromkeys(name for each in listed for name in each.get("marks", ()))
    for group, keys in (("swept", swept), ("marks", marks)):
        for key in keys:
            values = pd.Series([each.get(group, {}).get(key) for each in listed])
            found[key] = values.array[places]
    later = [*marks, *RESULT_ORDER, *sorted(found.keys() - {"note", "error"}), "note", "error"]
    names = [*trials, "status", *swept, *ALWAYS_SHOWN, *filter(found.__contains__, later)]
    return pd.DataFrame({name: found.get(name, np.nan) for name in names})


def _spread(stored: pa.Table, trials: Array) -> Iterator[tuple[str, Array]]:
    """The columns that hold anything, with a row for each of these trials."""
    if len(stored) < len(trials):
        places = np.searchsorted(numbers(stored), trials)
        stored = stored.take(pa.array(places, mask=~np.isin(trials, numbers(stored))))
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        if name == "status" or (name != "trial" and column.null_count < len(column)):
            yield name, column.to_numpy()
