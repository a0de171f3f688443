"""Checks a composed config against the schema, and words what is wrong in one line."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from rlbench.config.schema import AnyEnv, Config
from rlbench.config.trees import flatten, show, updated
from rlbench.envs.base import Env
from rlbench.errors import UserError, suggest
from rlbench.sections import Section

_OTHER_NAMES = {"lr": "algo.alpha", "learning_rate": "algo.alpha", "discount": "algo.gamma"}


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


def changed(tree: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As `updated`, for keys that a user has typed."""
    known = dict(flatten(tree))
    for key in changes:
        is_free = key.startswith("mlflow.tags.") or (
            key.startswith("env.kwargs.") and "kwargs" in tree["env"]
        )
        if key not in known and not is_free:
            raise unknown_key(key, tree)
    return updated(tree, changes)


def validate(tree: Mapping[str, Any]) -> Config:
    return checked(Config, tree)


def revised(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
    """An older study lacks the keys that have been added since, and may be given them."""
    if changes and not changes.keys() <= dict(flatten(stored)).keys():
        stored = validate(stored).model_dump(mode="json")
    return validate(changed(stored, changes) if changes else stored)


class Validator:
    """For many configs. A section that is the very one that the last had is checked only once."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[Any, Any]] = {}

    def __call__(self, tree: Mapping[str, Any]) -> Config:
        known = {key: done for key, (given, done) in self._last.items() if tree.get(key) is given}
        try:
            config = Config.model_validate({**tree, **known})
        except ValidationError:
            config = validate(tree)  # which words the error
        sections = ((k, v) for k, v in vars(config).items() if isinstance(v, Section) and k in tree)
        self._last = {key: (tree[key], section) for key, section in sections}
        return config


class _EnvOnly(Section):
    env: AnyEnv


def validate_env(tree: Mapping[str, Any]) -> Env:
    return checked(_EnvOnly, {"env": tree}).env


def checked[Schema: Section](schema: type[Schema], tree: Mapping[str, Any]) -> Schema:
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
        raise UserError(f"{key}: {reasons}." if key else f"{reasons}{'.' * (reasons[-1] != '?')}")
    raise UserError(f"{key}={show(value)}: {reasons}.")


def _locate(tree: Any, location: tuple[int | str, ...]) -> tuple[str, Any]:
    """Pydantic's location also names union members, which aren't keys."""
    path = []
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
