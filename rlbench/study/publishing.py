"""Figures and tables of a stored study, for its user's own writing."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlbench.analysis.collection import Selection
from rlbench.analysis.settings import OF_THE_REPORT
from rlbench.analysis.tables import combined
from rlbench.config.overrides import new_parser, read_axis, read_changes
from rlbench.errors import UserError
from rlbench.report import typesetting
from rlbench.store.files import write_csv, write_text
from rlbench.store.folder import Folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rlbench.report.figures import Request

Where = Mapping[str, Any] | Sequence[str] | str
"""A value or a list of them for each key; or lines such as `algo.gamma=0.9,0.99`."""


def read_reranking(lines: Sequence[str]) -> dict[str, Any]:
    for line in (line for line in lines if line.partition("=")[0] not in OF_THE_REPORT):
        raise UserError(
            f"{line}: only {' and '.join(OF_THE_REPORT)} can change without training. "
            "To pick configurations for a figure or a table, use --where."
        )
    return read_changes(lines, ["eval"], "report")


def select(folder: Folder, where: Where, lines: Sequence[str]) -> Selection:
    wanted: dict[str, list[Any]] = {}
    if isinstance(where, Mapping):
        wanted = {k: list(v) if isinstance(v, list | tuple) else [v] for k, v in where.items()}
    else:
        for line in [where] if isinstance(where, str) else where:
            axis = read_axis(new_parser(), line)
            wanted.setdefault(axis.key, []).extend(setting.value for setting in axis.settings)
    return Selection(folder, wanted, read_reranking(lines))


def _checked(out: Path, folder: Folder, *kinds: str) -> Path:
    if out.suffix[1:].lower() not in kinds:
        raise UserError(
            f"--out {out}: the name should end in .{', .'.join(kinds[:-1])} or .{kinds[-1]}."
        )
    if out.absolute() in folder.artifacts:
        raise UserError(f"--out {out} is one of the study's own files. Choose another name.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


def figure(
    selection: Selection, request: "Request", size: tuple[float, float] | None, out: Path | None
) -> "Figure":
    from rlbench.report import drawing, figures

    if size and not (len(size) == 2 and all(1 <= inches <= 40 for inches in size)):
        raise UserError("A figure's size is its width and height, each from 1 to 40 inches.")
    out = out and _checked(out, selection.folders[0], "pdf", "svg", "png")
    drawn = drawing.figure_of(figures.charts(selection, request), size)
    if out:
        drawing.write(drawn, out)
    return drawn


def table(
    selection: Selection, top: int | None, labels: Mapping[str, str], out: Path | None
) -> pd.DataFrame:
    out = out and _checked(out, selection.folders[0], "tex", "md", "csv")
    found = typesetting.table(selection, top, labels)
    if out and out.suffix.lower() == ".csv":  # numbers stay numbers
        ranking = combined(selection.rankings)
        write_csv(
            out,
            ranking[ranking["rank"] <= (top or len(ranking))]
            .replace(dict(labels))
            .rename(columns=dict(labels)),
        )
    elif out:
        typeset = typesetting.latex if out.suffix.lower() == ".tex" else typesetting.markdown
        write_text(out, typeset(found, typesetting.caption(selection, found)))
    return found
