"""Finds what a power cut or a full disk has damaged, so that resuming does it again."""

import pyarrow as pa
import safetensors
from pyarrow import parquet

from rlbench.study.folder import DAMAGED, Folder

Damage = dict[int, list[str]]
"""For each trial that has any, the kinds of file that are missing or can't be read."""


def find(folder: Folder) -> Damage:
    found = {}
    for trial in sorted(folder.started_trials()):
        result = folder.result(trial)
        kinds = ["curves", "tests", *["policies"] * (result["status"] == "finished")]
        broken = [kind for kind in kinds if not _opens(folder, kind, trial)]
        if result["status"] != "finished":  # it may not have got as far as writing them
            broken = [kind for kind in broken if folder.file(kind, trial).exists()]
        if broken or result == DAMAGED:
            found[trial] = broken
    return found


def mend(folder: Folder, damage: Damage) -> None:
    """Restores the configs, and reopens the trials. Their scores stay until new ones are in."""
    for entry in folder.entries:
        if folder.intact_config(entry.number) is None:
            folder.write_config(entry.number, folder.config(entry.number))
    for trial, kinds in damage.items():
        result = folder.result(trial)
        folder.write_result(trial, ({} if result == DAMAGED else result) | {"status": "stopped"})
        for kind in kinds:
            folder.file(kind, trial).unlink(missing_ok=True)


def _opens(folder: Folder, kind: str, trial: int) -> bool:
    """A disk that refuses to be read raises, since the file may be sound."""
    try:
        contents = folder.file(kind, trial).read_bytes()
    except FileNotFoundError:
        return False
    try:
        if kind == "policies":
            safetensors.deserialize(contents)
        else:
            parquet.ParquetFile(pa.BufferReader(contents)).read(use_threads=False)
    except (OSError, pa.ArrowInvalid, safetensors.SafetensorError):
        return False
    return True
