"""Finds what a power cut or a full disk has damaged, so that resuming does it again."""

import pyarrow as pa
import safetensors
from pyarrow import parquet

from rlbench.study.folder import DAMAGED, Folder


def reopen_damaged(folder: Folder) -> int:
    """Restores the configs, and marks each damaged trial as stopped. Returns how many there are."""
    for entry in folder.entries:
        if folder.intact_config(entry.number) is None:
            folder.write_config(entry.number, folder.config(entry.number))
    count = 0
    for trial in sorted(folder.started_trials()):
        result = folder.result(trial)
        is_finished = result["status"] == "finished"
        broken = [k for k in ("curves", "tests", "policies") if not _opens(folder, k, trial)]
        for kind in broken:
            folder.file(kind, trial).unlink(missing_ok=True)
        if result == DAMAGED or (is_finished and broken):
            folder.write_result(trial, {"status": "stopped"})
            count += 1
    return count


def _opens(folder: Folder, kind: str, trial: int) -> bool:
    path = folder.file(kind, trial)
    try:
        if kind == "policies":
            with safetensors.safe_open(path, "numpy"):
                pass
        else:
            parquet.ParquetFile(pa.BufferReader(path.read_bytes())).read(use_threads=False)
    except PermissionError:
        raise
    except (OSError, pa.ArrowInvalid, safetensors.SafetensorError):
        return False
    return True
