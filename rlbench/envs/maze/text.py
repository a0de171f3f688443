"""Finds the grid of cells in a maze's text, among whatever people and programs put around it."""

import csv
import re
import string
from collections import Counter

from rlbench.envs.grid import FLOOR, GOAL, HOLE, MAX_SIDE, WALL
from rlbench.errors import UserError

Row = list[str]
Legend = dict[str, int]

_MOST_LINES, _LONGEST_LINE = 2 * MAX_SIDE + 100, 26 * MAX_SIDE  # np.savetxt takes 25 for a cell
_WORD = re.compile(r"[^\W\d_][^\W\d_A-Z]{2,}")
_TOO_LARGE = f"the grid is too large; a maze's side is at most {MAX_SIDE}."
_SHUT = (WALL, GOAL, HOLE)  # nothing beyond these can be reached
_MARK_IT = "If it is floor, mark one of its cells with a dot; if not, remove it."


def plain(text: str) -> str:
    """Without the invisible marks that ask for an emoji's colours."""
    return text.replace("\xa0", " ").replace("\ufe0f", "").replace("\ufe0e", "")


def cells(text: str, legend: Legend) -> list[Row]:
    """Rows of equal length. An empty cell lies beyond the end of a short row."""
    lines = (
        plain(text).replace("\r\n", "\n").replace("\r", "\n").strip("\n").split("\n", _MOST_LINES)
    )
    if len(lines) > _MOST_LINES or max(map(len, lines)) > _LONGEST_LINE:
        raise UserError(_TOO_LARGE)
    lines = [re.sub(r"\b(\d)(\.0+)?[eE]\+00\b", r"\1", s) for s in lines if not s.startswith("```")]
    lines = _without_footer(lines, legend)
    separator = _separator(lines, legend)
    rows = _without_heading(_split(lines, separator), legend, separator)
    if not rows:
        raise UserError("there is no grid in it.")
    rows = _squared(rows, legend, bool(separator))
    if max(len(rows), len(rows[0])) > MAX_SIDE:
        raise UserError(_TOO_LARGE)
    return rows


def _strange_letters(text: str, legend: Legend) -> set[str]:
    return {c.lower() for c in set(text) if c not in legend and c.isalnum()} - set("01")


def _is_prose(text: str, legend: Legend, fits_the_grid: bool) -> bool:
    """A row with mistyped symbols is no title or legend: it must be reported, not dropped."""
    if len(_strange_letters(text, legend)) < 2:
        return False
    if sum(cell.strip() in (*legend, "0", "1") for cell in re.split("[,;\t]", text)) > 2:
        return False
    marks = re.sub(r"[\s,;]", "", text)
    known = sum(c in legend or c in "01" for c in marks) / len(marks)
    if _WORD.search(text):
        is_phrase = (
            bool(re.search(r"\S[ :=,;\t]+\S", text)) and text.count("#") + text.count(".") < 3
        )
        return known < 0.5 or is_phrase or (not fits_the_grid and known <= 2 / 3)
    is_run = bool(re.search(r"[^\W\d_]{3}", text))  # in capitals
    return is_run and known < 0.5 and (not fits_the_grid or " " in text.strip())


def _without_footer(lines: list[str], legend: Legend) -> list[str]:
    """Drops a legend or a note below the grid."""
    filled = [line for line in lines if line.strip()]
    width = Counter(len(line.strip()) for line in filled).most_common(1)[0][0] if filled else 0
    end = len(lines)
    while end > 1:
        line = lines[end - 1].strip()
        if line.strip(",;\t ") and not _is_prose(line, legend, len(line) == width):
            break
        end -= 1
    return lines[:end]


def _separator(lines: list[str], legend: Legend) -> str:
    """The last line, which can't be a title, shows it."""
    last = lines[-1].strip() if lines else ""
    for separator in ",;\t":
        if separator in last and separator not in legend:
            return separator
    return "\t" if 2 * sum("\t" in line.strip() for line in lines) > len(lines) else ""


def _split(lines: list[str], separator: str) -> list[Row]:
    if not separator:
        indents = (re.sub(r"^\s+", lambda found: found[0].expandtabs(), line) for line in lines)
        return [list(line.rstrip("\t")) for line in indents]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[re.sub(r"^(\d)[.,]0+$", r"\1", cell.strip()) or " " for cell in row] for row in rows]


def _without_heading(rows: list[Row], legend: Legend, separator: str) -> list[Row]:
    """Drops blank lines around the grid, and titles, sizes and column names above it."""
    texts = [separator.join(row).strip(f" {separator}") for row in rows]
    filled = [i for i, text in enumerate(texts) if text]
    if not filled:
        return []
    for place, i in enumerate(filled[:-1]):
        below = rows[filled[place + 1] : filled[-1] + 1]
        fits = len(texts[i]) == len(texts[filled[-1]]) or bool(separator)
        is_title = _is_prose(texts[i], legend, fits) or (
            not fits and not texts[i + 1] and bool(_strange_letters(texts[i], legend))
        )
        if not (is_title or _is_size(rows[i], below) or (separator and _names_columns(rows[i]))):
            return rows[i : filled[-1] + 1]
    return rows[filled[-1] : filled[-1] + 1]


def _names_columns(row: Row) -> bool:
    names = [cell for cell in row if cell != " "]
    counts = [[str(first + i) for i in range(len(names))] for first in (0, 1)]
    is_wordy = sum(len(name) > 1 and name[0].isalpha() for name in names) == len(names)
    return len(names) > 2 and (
        is_wordy or names in (*counts, [*string.ascii_uppercase[: len(names)]])
    )


def _is_size(row: Row, below: list[Row]) -> bool:
    text = ("" if all(len(cell) == 1 for cell in row) else " ").join(row).strip()
    if not re.fullmatch(r"[1-9]\d{0,3}(\s*[xX×,; ]\s*[1-9]\d{0,3})?", text):
        return False
    could_be_a_row = len(text) == len("".join(below[-1]).strip()) and any(
        map(str.isdigit, below[-1])
    )
    return not could_be_a_row


def _squared(rows: list[Row], legend: Legend, is_separated: bool) -> list[Row]:
    """Evens the rows out. Editors add and strip trailing spaces, so those count for little."""
    if all(len(row) > 4 and set(row[1::2]) == {" "} for row in rows) and len(rows) > 1:
        rows = [row[::2] for row in rows]  # cells with a space between each two
    trimmed = [
        row[: max((i + 1 for i, c in enumerate(row) if c != " "), default=0)] for row in rows
    ]
    filled = [row for row in trimmed if row]
    indent = min(next(i for i, c in enumerate(row) if c != " ") for row in filled)
    used = {cell for row in filled for cell in row[indent:]}
    width = max(map(len, filled))
    if " " not in used and any(legend.get(cell) == FLOOR or cell in "01" for cell in used):
        return [row[indent:] + [""] * (width - len(row)) for row in filled]

    def is_closed(column: int) -> bool:
        return all(legend.get("".join(row[column : column + 1])) in _SHUT for row in filled)

    # From here on the floor is blank, so a blank row or column may or may not be part of the maze.
    if not (is_closed(indent) or is_closed(width - 1)):
        filled = _with_blank_rows(rows, trimmed, width, is_separated)
    extra = 0 if is_closed(width - 1) else max(0, min(len(row) for row in rows if row) - width)
    if is_separated and (extra or (indent and not is_closed(indent))):
        raise UserError(f"the {'last' if extra else 'first'} column is blank. {_MARK_IT}")
    start = indent if is_closed(indent) else 0
    return [row[start:] + [" "] * (width + extra - max(start, len(row))) for row in filled]


def _with_blank_rows(
    rows: list[Row], trimmed: list[Row], width: int, is_separated: bool
) -> list[Row]:
    """An empty line is no row where cells are separated, or where every other line is empty."""
    is_spaced = not any(trimmed[1::2]) and len(rows) > 3
    kept = []
    for row, short in zip(rows, trimmed, strict=True):
        if short or (len(row) >= width and not is_separated):
            kept.append(short)
        elif len(row) > 1 if is_separated else not is_spaced:
            raise UserError(f"row {len(kept)} is blank. {_MARK_IT}")
    return kept
