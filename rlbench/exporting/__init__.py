"""Writes a policy in a form that needs no rlbench."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlbench.core.jit import Array
from rlbench.envs.spaces import Space, digits_of, leaves_of
from rlbench.errors import UserError
from rlbench.store.files import atomic, write_csv
from rlbench.trial.policy import Policy


def write(policy: Policy, path: Path) -> None:
    kind = path.suffix.lower()
    if kind not in (".onnx", ".csv"):
        raise UserError(f"{path}: an exported policy's name ends in .onnx or .csv.")
    if policy.encoding.is_tiled:
        raise UserError("A tile-coded policy can't be exported. `rlbench.load` plays it.")
    is_learned = policy.net or (policy.encoding.tabular and "table" in policy.weights)
    if not is_learned or "random" in policy.weights:
        raise UserError("Only a table or a network can be exported. Choose another with --trial.")
    if kind == ".csv" and (not policy.encoding.is_index or policy.encoding.by_head):
        raise UserError("This policy has no table with a row for each state. Export it as .onnx.")
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == ".csv":
        write_csv(path, _table(policy))
        return
    from rlbench.exporting.onnx_model import model_of

    with atomic(path) as file:
        file.write(model_of(policy).SerializeToString())


def _table(policy: Policy) -> pd.DataFrame:
    """Without the masks, which only the environment has, the best action can't be told."""
    values, actions = policy.tabulate()
    columns = _digit_columns("state", policy.encoding.space, np.arange(len(values)))
    if policy.masks is not None or not policy.is_masked:
        columns |= _digit_columns("action", policy.actions.space, actions)
    names = ("_".join(map(str, np.ravel(policy.actions[a]))) for a in range(len(policy.actions)))
    values = np.where(np.isfinite(values), values, np.nan)
    return pd.DataFrame(columns | {f"q_{name}": q for name, q in zip(names, values.T, strict=True)})


def _digit_columns(name: str, space: Space, numbers: Array) -> dict[str, Array]:
    """A column for each entry of the numbered values, as the environment has them."""
    named: list[Any] = []
    for label, leaf in leaves_of(name, space):
        pairs = list(zip(*digits_of(leaf), strict=True))
        named += [(f"{label}_{i}" if leaf.shape else label, *pair) for i, pair in enumerate(pairs)]
    digits = np.unravel_index(numbers, [size for _, size, _ in named])
    return {label: digit + first for (label, _, first), digit in zip(named, digits, strict=True)}
