"""Checks a composed config against the schema, and words what is wrong in one line."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from rlbench.config.schema import Config, Env, Section
from rlbench.errors import UserError, suggest

Schema = TypeVar("Schema", bound=Section)

_OTHER_NAMES = {"lr": "algo.alpha", "learning_rate": "algo.alpha", "discount": "algo.gamma"}


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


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
    return value if isinstance(value, int | float) and math.isfinite(value) else show(value)


def unknown_key(key: str, tree: Mapping[str, Any]) -> UserError:
    group = key.partition(".")[0]
    if group in ("tune", "space") and group not in tree:
        return UserError(f"{key} is a setting of `rlbench tune`.")
    if key.removeprefix("algo.") in _OTHER_NAMES:
        return UserError(
            f"{key} isn't a setting. Did you mean {_OTHER_NAMES[key.removeprefix('algo.')]}?"
        )
    keys = [name for name, _ in flatten(tree) if name != key and not name.startswith(f"{key}.")]
    same_leaf = [name for name in keys if name.endswith(f".{key.rpartition('.')[2]}")]
    section = tree.get(group)
    if "." in key and isinstance(section, Mapping) and len(same_leaf) != 1:
        owner = f"{group}={section['name']}" if "name" in section else group
        inner = [name.partition(".")[2] for name in keys if name.startswith(f"{group}.")]
        hint = suggest(key.partition(".")[2], inner).replace("mean ", f"mean {group}.")
        return UserError(f"{key} isn't a setting of {owner}. {hint}")
    hint = (
        f"Did you mean {same_leaf[0]}?"
        if same_leaf
        else suggest(key, {*keys, *tree, "experiment"} - {key})
    )
    return UserError(f"{key} isn't a setting. {hint}")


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
        if before == value and key in old:
            continue
        are_sections = isinstance(before, Mapping) and isinstance(value, Mapping)
        if are_sections and key != "kwargs" and before.keys() == value.keys():  # type: ignore[union-attr]
            yield from differences(old[key], value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def changed(tree: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As `updated`, for keys that a user has typed."""
    known = dict(flatten(tree))
    for key in changes:
        if key not in known and not (key.startswith("env.kwargs.") and "kwargs" in tree["env"]):
            raise unknown_key(key, tree)
    return updated(tree, changes)


def validate(tree: Mapping[str, Any]) -> Config:
    return checked(Config, tree)


class _EnvOnly(Section):
    env: Env


def validate_env(tree: Mapping[str, Any]) -> Env:
    return checked(_EnvOnly, {"env": tree}).env


def checked(schema: type[Schema], tree: Mapping[str, Any]) -> Schema:
    try:
        return schema.model_validate(tree)
    except ValidationError as error:
        problems = error.errors()
    key, value = _locate(tree, problems[0]["loc"])
    if problems[0]["type"] == "extra_forbidden":
        raise unknown_key(key, tree)
    if problems[0]["type"] in ("model_type", "model_attributes_type", "dict_type"):
        example = f", such as {key}.start" if key.endswith("epsilon") else ""
        raise UserError(
            f"{key}={show(value)}: this is a group of settings. Set one of them{example}."
        )
    if problems[0]["type"] == "missing" and isinstance(value, Mapping):
        missing = f"{key}.{problems[0]['loc'][-1]}".lstrip(".")
        raise UserError(f"{missing} is missing. Give it a value; null turns a setting off.")
    # A key that takes several kinds of value has one problem for each kind.
    reasons = " or ".join(
        dict.fromkeys(_reason(p) for p in problems if _locate(tree, p["loc"])[0] == key)
    ).replace(" or should be", " or")
    if isinstance(value, Mapping):
        raise UserError(f"{key}: {reasons}." if key else f"{reasons}.")
    raise UserError(f"{key}={show(value)}: {reasons}.")


def _locate(tree: Any, location: tuple[int | str, ...]) -> tuple[str, Any]:
    """Pydantic's location also names union members, which aren't keys."""
    path = []
    if location[:1] in (("env",), ("algo",)):  # the member's name comes next, and may be a key too
        location = location[:1] + location[2:]
    for step in location:
        if isinstance(tree, Mapping) and step in tree:
            path.append(str(step))
            tree = tree[step]
    return ".".join(path), tree


def _reason(problem: Any) -> str:
    if problem["type"] == "string_pattern_mismatch":
        return "should be auto, cpu, cuda or cuda:N"
    if problem["type"] in ("tuple_type", "missing"):
        return "should be a list, such as [64,64]"
    if problem["type"].startswith("int_"):
        return "should be a whole number"
    return (
        problem["msg"].removeprefix("Input ").removeprefix("Value error, ").partition(", unable")[0]
    )
