"""Moves trials into a study that numbers them differently."""

import shutil
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from rlbench.store import budgets, points
from rlbench.store.files import Array
from rlbench.store.folder import Folder
from rlbench.store.tables import joined, numbers

_OWN_FILES = r"\w+/\d+-\d+(-\w{12})?\.(parquet|npz)|configs/\d+\.yaml|errors/\d+\.txt"


def carry(source: Folder, target: Folder, renumbered: Array, axis: str) -> None:
    """`renumbered` has each trial's number in the target, or −1 to leave it behind."""
    for records in source.blocks.records(np.flatnonzero(renumbered >= 0)):
        for kind, table in records.items():
            column = pa.array(renumbered[numbers(table)])
            place = table.column_names.index("trial")
            records[kind] = joined(kind, [table.set_column(place, "trial", column)])
        if axis != source.manifest["axis"]:
            records = points.summarised(records, axis)
        target.blocks.write(records, durable=True)
    for file in (source.path / "errors").glob("*.txt"):
        if file.stem.isdecimal() and (trial := renumbered[int(file.stem)]) >= 0:
            shutil.copy(file, target.path / "errors" / f"{trial:06}.txt")


def rearrange(folder: Folder, manifest: Mapping[str, Any], renumbered: Array) -> None:
    """Gives a study this manifest. Its files are written anew, and then change places at once."""
    if (renumbered == np.arange(len(renumbered))).all() and manifest["axis"] == folder.manifest[
        "axis"
    ]:
        folder.write_manifest(manifest)
        folder.write_configs()
        return
    new, old = budgets.scratch(folder, ".grown"), budgets.scratch(folder, ".outgrown")
    new.make_parts()
    carry(folder, new, renumbered, manifest["axis"])
    new.checkpoints.carry(folder.checkpoints, renumbered)
    budgets.keep_other_files(folder, new, _OWN_FILES)
    new.write_manifest(manifest)
    new.write_configs()
    folder.exchange(new, old)
