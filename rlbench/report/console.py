"""What the terminal shows: the progress bar and the ranked table."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from rich import box
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Table

from rlbench.streams import Lasting
from rlbench.trial.progress import DONE, RECENT_RETURN, STEPS, Progress

if TYPE_CHECKING:
    import pandas as pd

    from rlbench.analysis.collection import Collection
    from rlbench.analysis.ranking import Ranking

_SECONDS_BETWEEN_LINES = 20  # where there is no terminal to redraw
_MOST_ROWS = 20
_REPORT_ONLY = ("short by", "IQM", "corrected interval", "vs best", "steps to solve")


def console(stderr: bool = False) -> Console:
    """Users' text is never read as markup."""
    file: Any = Lasting(sys.stderr if stderr else sys.stdout)
    return Console(file=file, markup=False, highlight=False, emoji=False)


def say(text: str) -> None:
    console(stderr=True).print(text, soft_wrap=True)


@contextlib.contextmanager
def progress_bar(progress: Progress) -> Iterator[Callable[[], None]]:
    """Yields a function that redraws the bar."""
    out = console(stderr=True)
    is_live = out.is_terminal or out.is_jupyter
    columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    bar = Bar(*columns, console=out, auto_refresh=False, transient=True, disable=not is_live)
    task = bar.add_task("", total=1)
    meter = _Meter(progress)
    shown = time.monotonic()

    def redraw() -> None:
        nonlocal shown
        if time.monotonic() - shown > (0.2 if is_live else _SECONDS_BETWEEN_LINES):
            shown, (done, text) = time.monotonic(), meter.read()
            bar.update(task, completed=done, description=text, refresh=True)
            if not is_live:
                out.print(f"{done:4.0%}  {text}", soft_wrap=True)

    with bar:
        yield redraw


class _Meter:
    def __init__(self, progress: Progress) -> None:
        self.rows, self.first = progress.rows, (0.0, 0.0, 0.0)

    def read(self) -> tuple[float, str]:
        now = time.monotonic()
        done = self.rows[:, DONE].mean()
        steps = self.rows[:, STEPS].sum()
        parts = [f"{int((self.rows[:, DONE] >= 1).sum()):,}/{len(self.rows):,} trials"]
        began, done_then, steps_then = self.first
        if not steps_then:  # so that compiling doesn't count against the speed
            self.first = now, done, steps
            return done, f"{parts[0]}, {'training' if steps else 'starting (a first run compiles)'}"
        parts.append(f"{(steps - steps_then) / (now - began):,.0f} steps/s")
        if done > done_then:
            minutes, seconds = divmod(round((1 - done) * (now - began) / (done - done_then)), 60)
            parts.append(f"{minutes}:{seconds:02} left")
        returns = self.rows[(self.rows[:, DONE] < 1), RECENT_RETURN]
        if np.isfinite(returns).any():
            parts.append(f"return {np.nanmean(returns):,.4g}")
        return done, ", ".join(parts)


def print_rankings(collection: "Collection") -> None:
    from rlbench.analysis import doubts
    from rlbench.analysis.tables import display_columns

    if whole := collection.aggregate:
        _print_findings(collection, whole.ranking)
        print_table(whole.display_columns(_MOST_ROWS), total=len(whole.table))
        print(*whole.sentences(), sep="\n")
    for ranking in collection.rankings:
        _print_findings(collection, ranking)
        columns = display_columns(ranking, 5 if collection.space or whole else _MOST_ROWS)
        print_table({k: v for k, v in columns.items() if k not in _REPORT_ONLY}, len(ranking.table))
        print(*collection.verdict(ranking), sep="\n")
    if len(collection.folders) == 1 and not collection.changes:
        print_claims([ruling.row for ruling in collection.claims])
    print(*doubts.advice(collection), sep="\n")


def _print_findings(collection: "Collection", ranking: "Ranking") -> None:
    from rlbench.analysis.tables import display_effects

    if ranking.title:
        print(f"\n{ranking.title}\n{'=' * len(ranking.title)}")
    if findings := collection.findings(ranking):
        if columns := display_effects(ranking, _MOST_ROWS):
            print_table(columns)
        print(*findings, sep="\n")


def print_claims(rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        names = "claim", "task", "measured", "verdict", "reason"
        columns = {name: [row[name] for row in rows] for name in names}
        print_table({name: cells for name, cells in columns.items() if any(cells)})


def print_scores(results: "pd.DataFrame") -> None:
    from rlbench.analysis.wording import number

    scores = (
        results.head(_MOST_ROWS)
        .filter(regex="^(trial|seed|status|sees|weights)$|^eval_|^optimal")
        .dropna(axis=1, how="all")
    )
    print_table(
        {
            name: [number(v) if isinstance(v, float) else str(v) for v in column]
            for name, column in scores.items()
        },
        total=len(results),
    )


def print_table(columns: dict[str, list[str]], total: int = 0) -> None:
    """`total` counts the rows that were left out too."""
    out, rows = console(), list(zip(*columns.values(), strict=True))
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in columns:
        table.add_column(name, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    if total > len(rows):
        table.caption = f"… and {total - len(rows):,} more"
    if not out.is_terminal:
        out.width = 1000
    out.print(table)
