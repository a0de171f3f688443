"""Reads mazes from files: character grids, separated grids and Moving AI maps."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rlbench.core.jit import Array
from rlbench.envs.grid import FLOOR, GOAL, KINDS, MAX_SIDE, START, WALL, goal_is_reachable
from rlbench.envs.maze import text as maze_text
from rlbench.errors import UserError

DEFAULT_SYMBOLS = dict(zip(KINDS, ("#@", ". F", "SA", "GB", "H*", "$"), strict=True))
MOVING_AI_SYMBOLS = {"wall": "@OTW", "floor": ".GS"}
LAYOUTS = Path(__file__).with_name("layouts")
_MOST_BYTES = 8 * MAX_SIDE**2

Cell = tuple[int, int]
Symbols = Mapping[str, str | None]


def read(
    path: Path, symbols: Symbols | None = None, start: Cell | None = None, goal: Cell | None = None
) -> Array:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UserError(
                f"the file is over {_MOST_BYTES >> 20} MB, which is too large for a maze."
            )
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
    return _decode(maze_text.cells(text[header.end() if header else 0 :], legend), legend)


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
    chosen = {k: maze_text.plain(text) for k, text in symbols.items() if text is not None}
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
