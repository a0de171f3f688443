"""Reads mazes from text: character grids, separated grids and Moving AI maps."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rlbench.core.jit import Array
from rlbench.envs.grid import FLOOR, GOAL, KINDS, MAX_SIDE, START, WALL, goal_is_reachable
from rlbench.errors import UserError

DEFAULT_SYMBOLS = dict(zip(KINDS, ("#@", ". F", "SA", "GB", "H*", "$"), strict=True))
MOVING_AI_SYMBOLS = {"wall": "@OTW", "floor": ".GS"}
LAYOUTS = Path(__file__).with_name("layouts")

Cell = tuple[int, int]
Symbols = Mapping[str, str | None]


def read(
    path: Path, symbols: Symbols | None = None, start: Cell | None = None, goal: Cell | None = None
) -> Array:
    try:
        if path.stat().st_size > 8 * MAX_SIDE**2:
            raise UserError(f"the file is too large; a maze's side is at most {MAX_SIDE}.")
        text = path.read_text(encoding="utf-8-sig")
        return mark(parse(text, symbols or {}), start, goal)
    except OSError as error:
        raise UserError(f"env.file={path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"env.file={path}: this isn't UTF-8 text. Save it as UTF-8.") from None
    except (UserError, csv.Error) as error:
        raise UserError(f"env.file={path}: {error}") from None


def parse(text: str, symbols: Symbols) -> Array:
    header = re.match(r"\s*type\s.*?^map\s*?$", text, re.DOTALL | re.MULTILINE | re.IGNORECASE)
    legend = _legend(MOVING_AI_SYMBOLS if header else DEFAULT_SYMBOLS, symbols)
    lines = text[header.end() if header else 0 :].replace("\xa0", " ").splitlines()
    lines = [line for line in lines if not line.startswith("```")]
    rows = _without_heading(_split(lines, legend), legend)
    if not rows:
        raise UserError("there is no grid in it.")
    if max(len(rows), *map(len, rows)) > MAX_SIDE:
        raise UserError(f"the grid is too large; a maze's side is at most {MAX_SIDE}.")
    return _decode(_squared(rows, legend), legend)


def mark(grid: Array, start: Cell | None, goal: Cell | None) -> Array:
    """Puts the start and goal where the user asked, and checks that the maze can be solved."""
    for key, kind, cell in (("start", START, start), ("goal", GOAL, goal)):
        if cell is not None:
            if not (0 <= cell[0] < grid.shape[0] and 0 <= cell[1] < grid.shape[1]):
                rows, columns = grid.shape
                raise UserError(
                    f"env.{key}, {_at(cell)}, is outside {rows} rows × {columns} columns."
                )
            if grid[cell] == WALL:
                raise UserError(
                    f"env.{key}, {_at(cell)}, is a wall. Rows and columns count from 0."
                )
            grid[grid == kind] = FLOOR
            grid[cell] = kind
    for key, kind in (("start", START), ("goal", GOAL)):
        if kind not in grid:
            raise UserError(
                f"the maze has no {key}. Mark it with {DEFAULT_SYMBOLS[key][0]}, name its symbol "
                f"with env.symbols.{key}, or give env.{key}=[row,column]."
            )
    first, *others = np.argwhere(grid == START)
    if others:
        raise UserError(
            f"there are starts at {_at(first)} and {_at(others[0])}. "
            "Choose one with env.start=[row,column]."
        )
    if not goal_is_reachable(grid):
        raise UserError(
            f"the goal at {_at(np.argwhere(grid == GOAL)[0])} is unreachable "
            f"from the start at {_at(first)}."
        )
    return grid


def _at(cell: Cell | Array) -> str:
    return f"row {cell[0]}, column {cell[1]}"


def _legend(defaults: Mapping[str, str], symbols: Symbols) -> dict[str, int]:
    """The user's symbols replace their kind's defaults, and win over those of other kinds."""
    chosen = {kind: text for kind, text in symbols.items() if text is not None}
    legend = {
        spelling: KINDS.index(kind)
        for kind, text in [
            *((k, v) for k, v in defaults.items() if k not in chosen),
            *chosen.items(),
        ]
        for spelling in text.upper() + text.lower()
    }
    owners: dict[str, str] = {}
    for kind, text in chosen.items():
        for symbol in text:
            if owners.setdefault(symbol, kind) != kind:
                raise UserError(
                    f"env.symbols gives {symbol!r} to both {owners[symbol]} and {kind}."
                )
            legend[symbol] = KINDS.index(kind)
    for one, other in ("01", "10"):
        if legend.get(one) in (WALL, FLOOR):
            legend.setdefault(other, FLOOR if legend[one] == WALL else WALL)
    return legend


def _split(lines: list[str], legend: dict[str, int]) -> list[list[str]]:
    """Each line's cells. The last line, which can't be a title, shows the separator."""
    last = next((line.strip(" ") for line in reversed(lines) if line.strip()), "")
    for separator in ",;\t":
        if separator in last.strip() and separator not in legend:
            break
        if separator == "\t" and 2 * sum("\t" in line.strip() for line in lines) > len(lines):
            break
    else:
        return [list(line.rstrip("\t")) for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[re.sub(r"^(\d)[.,]0+$", r"\1", cell.strip()) or " " for cell in row] for row in rows]


def _without_heading(rows: list[list[str]], legend: dict[str, int]) -> list[list[str]]:
    """Drops blank lines around the grid, and titles and sizes above it."""
    texts = ["".join(row).strip() for row in rows]
    filled = [i for i, text in enumerate(texts) if text]
    if not filled:
        return []
    for place, i in enumerate(filled[:-1]):
        strange = {c for c in texts[i].lower() if c not in legend and c.isalnum()} - set("01")
        # A row with one mistyped symbol is no title: it must be reported, not dropped.
        is_wordy = len(strange) > 1 and sum(c.isalnum() for c in texts[i]) > texts[i].count("#")
        is_title = is_wordy or (bool(strange) and not texts[i + 1])
        below = rows[filled[place + 1] : filled[-1] + 1]
        if not (is_title or _is_size(rows[i], below)):
            return rows[i : filled[-1] + 1]
    return rows[filled[-1] : filled[-1] + 1]


def _is_size(row: list[str], below: list[list[str]]) -> bool:
    text = ("" if all(len(cell) == 1 for cell in row) else " ").join(row).strip()
    if not re.fullmatch(r"[1-9]\d*(\s*[xX×,; ]\s*[1-9]\d*)?", text):
        return False
    could_be_a_row = len(text) == len("".join(below[-1]).strip()) and any(
        map(str.isdigit, below[-1])
    )
    return not could_be_a_row


def _squared(rows: list[list[str]], legend: dict[str, int]) -> list[list[str]]:
    """Evens the rows out. Editors add and strip trailing spaces, so those count for little."""
    if all(len(row) > 4 and set(row[1::2]) == {" "} for row in rows) and len(rows) > 1:
        rows = [row[::2] for row in rows]  # cells with a space between each two
    trimmed = [
        row[: max((i + 1 for i, c in enumerate(row) if c != " "), default=0)] for row in rows
    ]
    indent = min(next(i for i, c in enumerate(row) if c != " ") for row in trimmed if row)
    used = {cell for row in trimmed for cell in row[indent:]}
    width = max(map(len, trimmed))
    if " " not in used and any(legend.get(cell) == FLOOR or cell in "01" for cell in used):
        return [row[indent:] + [""] * (width - len(row)) for row in trimmed if row]
    if all(legend.get(row[indent]) == WALL for row in trimmed if row):
        trimmed = [row[indent:] for row in trimmed if row]  # walled in: no blank row is floor
        width -= indent
    if not all(len(row) == width and legend.get(row[-1]) == WALL for row in trimmed):
        width = max(width, min(map(len, rows)) - indent)
    return [row + [" "] * (width - len(row)) for row in trimmed]


def _decode(rows: list[list[str]], legend: dict[str, int]) -> Array:
    known = {**legend, "": WALL}  # nothing lies beyond the end of a short row
    grid = np.array([[known.get(cell, -1) for cell in row] for row in rows], np.int8)
    if (grid >= 0).all():
        return grid
    cell = np.argwhere(grid < 0)[0]
    symbol = rows[cell[0]][cell[1]]
    if symbol in ("0", "1"):
        raise UserError(
            f"{symbol!r} at {_at(cell)} is ambiguous: some files use 1 for walls and some use 0. "
            "Give env.symbols.wall=1 or env.symbols.wall=0."
        )
    if any(re.search(r"[+o.]-+[+o.]|_\||\|_|[─═]", "".join(row)) for row in rows):
        raise UserError(
            f"{symbol!r} at {_at(cell)} is part of a thin-wall drawing. "
            "Redraw the maze with one character for each wall or floor cell."
        )
    raise UserError(
        f"unknown symbol {symbol!r} at {_at(cell)}. "
        f"Give it to one of env.symbols.{{{','.join(KINDS)}}}."
    )
