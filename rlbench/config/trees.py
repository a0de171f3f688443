"""A config as nested dictionaries, and its keys written with dots."""

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

MULTIRUN_FLAGS = ("-m", "--multirun")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    pairs = []
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            pairs += flatten(value, f"{prefix}{key}.")
        else:
            pairs.append((sys.intern(f"{prefix}{key}"), value))  # a large sweep repeats each key
    return pairs


def show(value: Any) -> str:
    """A value as one would type it."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{show(item)}" for key, item in value.items()) + "}"
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )


def as_cell(value: Any) -> int | float | str:
    """A swept value as tables hold it: a number if it is one, else its text."""
    is_number = isinstance(value, (int, float)) and math.isfinite(value)
    return value if is_number or isinstance(value, str) else show(value)


def updated(tree: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, which shares the sections that don't change."""
    copy = dict(tree)
    for key, value in changes.items():
        *path, leaf = key.split(".")
        section = copy
        for name in path:
            section[name] = section = dict(section.get(name) or {})
        section[leaf] = value
    return copy


def differences(
    old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """The changes with which `updated` turns one tree into the other."""
    for key, value in new.items():
        before = old.get(key)
        # To Python 1, 1.0 and true are equal, but to an environment they needn't be.
        is_same = repr(before) == repr(value) if key in ("env", "kwargs") else before == value
        if is_same and key in old:
            continue
        are_sections = isinstance(before, dict) and isinstance(value, dict)
        if are_sections and key != "kwargs" and before.keys() == value.keys():  # type: ignore[union-attr]
            yield from differences(old[key], value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
