"""The five tables that hold a block's trials. docs/formats.md describes their columns."""

import functools
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rlbench.store.files import Array

Columns = Mapping[str, Array]

COUNTS = ("steps", "episodes", "updates", "target_syncs")
WHOLE_NUMBERS = (*COUNTS, "kept_step", "steps_to_threshold")
ALWAYS_SHOWN = (*COUNTS, "train_seconds", "eval_return", "eval_length", "optimal_return")
RESULT_ORDER = (
    "last_return kept_step eval_longest eval_truncated eval_illegal_moves eval_return_std "
    "eval_efficiency eval_return_per_life eval_reward_per_step optimal_length train_return "
    "interim_return worst_return threshold steps_to_threshold"
).split()
DAMAGED = "Its result is damaged; `rlbench resume` trains it again."
SUMMARY_POINTS = 256


def _schema(**types: str) -> pa.Schema:
    return pa.schema({name: pa.type_for_alias(kind) for name, kind in types.items()})


_CURVE = {
    **dict.fromkeys(("trial", "episode", "step"), "int64"),
    **dict.fromkeys(("reward", "shaped_reward", "episode_steps"), "double"),
    **dict.fromkeys(("loss", "epsilon"), "float"),
    "count": "int64",
}
SCHEMAS = {
    "trials": _schema(trial="int64", status="string", steps="int64"),  # and any other results
    "curves": _schema(**_CURVE),
    "tests": _schema(trial="int64", step="int64", episode="int64", reward="f8", length="f8"),
    "summaries": _schema(**_CURVE, is_evaluation="bool"),
    "policies": _schema(trial="int64", description="string", weights="large_binary"),
}

Records = dict[str, pa.Table]
"""A table of each kind, for the same trials."""


class StoredPolicy(NamedTuple):
    trial: int
    description: dict[str, Any]
    weights: dict[str, Array]


def no_records() -> Records:
    return {kind: schema.empty_table() for kind, schema in SCHEMAS.items()}


def joined(kind: str, tables: Iterable[pa.Table]) -> pa.Table:
    """In the order of the trials."""
    table = pa.concat_tables([SCHEMAS[kind].empty_table(), *tables], promote_options="permissive")
    trials = numbers(table)
    is_sorted = (trials[:-1] <= trials[1:]).all()
    return table if is_sorted else table.take(trials.argsort(kind="stable"))


def numbers(table: pa.Table) -> Array:
    return table["trial"].to_numpy()


def of_trials(table: pa.Table, trials: Array, invert: bool = False) -> pa.Table:
    wanted = np.isin(numbers(table), trials, invert=invert)
    return table if wanted.all() else table.filter(wanted)


def as_columns(table: pa.Table) -> dict[str, Array]:
    return {name: table[name].to_numpy() for name in table.column_names}


def result_table(columns: Mapping[str, Any]) -> pa.Table:
    """A number that isn't finite is left empty."""
    arrays = {}
    for name, column in columns.items():
        values = np.asarray(column)
        if values.dtype.kind == "f":
            arrays[name] = pa.array(values, mask=~np.isfinite(values))
        else:
            arrays[name] = pa.array(values, pa.string() if values.dtype.kind in "OU" else None)
        if name in WHOLE_NUMBERS:
            arrays[name] = arrays[name].cast(pa.int64())
    return pa.table(arrays)


def policy_table(trials: Array, description: Mapping[str, Any], weights: Columns) -> pa.Table:
    """Each array has a row for each trial. A trial's cell holds its rows' bytes, end to end."""
    if not len(trials):
        return SCHEMAS["policies"].empty_table()
    arrays = {name: [array.dtype.str, array.shape[1:]] for name, array in weights.items()}
    rows = [np.ascontiguousarray(a).reshape(len(trials), -1).view("u1") for a in weights.values()]
    cells = rows[0] if len(rows) == 1 else np.concatenate(rows, axis=1)
    buffers = [None, pa.py_buffer(np.arange(len(trials) + 1) * cells.shape[1]), pa.py_buffer(cells)]
    columns = [
        pa.array(trials),
        pa.repeat(json.dumps({**description, "arrays": arrays}), len(trials)),
        pa.Array.from_buffers(pa.large_binary(), len(trials), buffers),
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMAS["policies"])


def read_policies(table: pa.Table) -> Iterator[StoredPolicy]:
    described = functools.cache(json.loads)
    for trial, text, cell in zip(*table.to_pydict().values(), strict=True):
        weights, start = {}, 0
        for name, (kind, shape) in described(text)["arrays"].items():
            weights[name] = np.frombuffer(cell, kind, math.prod(shape), start).reshape(shape).copy()
            start += weights[name].nbytes
        yield StoredPolicy(trial, described(text), weights)
