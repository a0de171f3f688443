"""Writes files so that a reader, or a crash, never meets half of one."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from rlbench.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

Array = np.ndarray[Any, Any]


@contextlib.contextmanager
def atomic(path: Path, durable: bool = False) -> Iterator[BinaryIO]:
    """Writes under a hidden name, then renames: a reader sees the old file or all of the new."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
        if durable:
            sync_names(path.parent)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.errno and error.filename is None:
            error.filename = str(path)
        raise


def sync_names(folder: Path) -> None:
    with contextlib.suppress(OSError):  # not every system can sync a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str, durable: bool = False) -> None:
    with atomic(path, durable) as file:
        file.write(text.encode())


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and re.match(r"[=+@\t\r]|-(?![\d.e+-]+$)", cell)
        return f"'{cell}" if is_formula else cell

    words = table.select_dtypes(exclude="number").columns
    safe = table.assign(**{column: table[column].map(as_text) for column in words})
    write_text(path, safe.to_csv(index=False))


def damage(study: Path, file: Path, error: Exception) -> Exception:
    """What to raise for a file that can't be read. A disk that refuses may hold a sound file."""
    if isinstance(error, OSError) and error.errno:
        return error
    remedy = f"rlbench resume {shlex.quote(str(study))}"
    return Damaged(f"{file} is damaged. To train its trials again: {remedy}")


class Damaged(UserError):
    """A stored file that a power cut or a full disk has spoiled."""
