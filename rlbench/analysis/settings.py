"""What tells configurations apart: their tasks, their columns, and whatever else differs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rlbench.analysis.wording import listed
from rlbench.config.idle import idle_settings
from rlbench.config.overrides import overlap
from rlbench.config.schema import Config
from rlbench.config.trees import as_cell, flatten

Settings = dict[str, Any]
"""By full key, the values that a configuration's results depend on."""

ABSENT = "–"
GROUP_NAMES = {"env": "env.name", "algo": "algo.name", "reward": "reward.name"}
OF_THE_REPORT = ("eval.metric", "eval.margin")
_NAMING = ("env.id", "env.module", "env.game", "env.name")
_SECTIONS = {"env", "algo", "reward", "budget", "eval", "policy"}
_AGENTS_SIDE = {  # how the agent sees and treats a task, whose score still means the same
    "env.observation",
    "env.rescale",
    "env.compiled",
    "env.mask",
    "env.info",
    "env.termination",
    "env.frame_size",
    "env.frame_stack",
    "env.frame_skip",
    "env.life_ends_episode",
}


def acting_settings(config: Config) -> Settings:
    idle = tuple(f"{key}." for each in idle_settings(config) for key in each.keys.split())
    values = flatten(config.model_dump(include=_SECTIONS))
    return {
        key: as_cell(value)
        for key, value in values
        if key == "reward.name" or not (f"{key}.".startswith(idle) or key in OF_THE_REPORT)
    }


def is_of_the_task(key: str) -> bool:
    return key.partition(".")[0] in ("env", "sees") and key not in _AGENTS_SIDE


def task_of(settings: Settings) -> tuple[tuple[str, Any], ...]:
    """Returns from different tasks can't be compared."""
    return tuple(sorted(pair for pair in settings.items() if is_of_the_task(pair[0])))


def differing(each: Sequence[Settings]) -> list[str]:
    """The keys that have several values. One that only some of them have doesn't count as such."""
    values: dict[str, set[Any]] = defaultdict(set)
    for settings in each:
        for key, value in settings.items():
            values[key].add(value)
    return [key for key, seen in values.items() if len(seen) > 1]


def titles(tasks: Sequence[Settings], swept: Sequence[Mapping[str, Any]]) -> list[str]:
    """Names each task by its swept values, and by whatever else it takes to tell it apart."""
    words = [[f"{k}={v}" for k, v in each.items()] for each in swept]
    for describe in (_name, _details):
        alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for i, name in enumerate(words):
            alike[tuple(name)].append(i)
        for places in alike.values():
            for i, more in zip(places, describe([tasks[i] for i in places]), strict=True):
                words[i] += more
    return [
        " ".join([*name, *([f"sees {task['sees']}, not pixels"] if "sees" in task else [])])
        for name, task in zip(words, tasks, strict=True)
    ]


def _name(tasks: Sequence[Settings]) -> list[list[str]]:
    names = [next(filter(None, map(task.get, _NAMING))) for task in tasks]
    return [[f"env={name}"] if len(set(names)) > 1 else [] for name in names]


def _details(tasks: Sequence[Settings]) -> list[list[str]]:
    keys = dict.fromkeys(key for task in tasks for key in task if key != "sees")
    keys_that_differ = [key for key in keys if len({task.get(key) for task in tasks}) > 1]
    return [[f"{key}={task[key]}" for key in keys_that_differ if key in task] for task in tasks]


class Difference(NamedTuple):
    """A key that differs between configurations, though it isn't one of their columns."""

    key: str
    values: str
    column: str | None  # the one that decides it


def unswept_differences(
    each: Sequence[Settings], columns: Sequence[Mapping[str, Any]]
) -> list[Difference]:
    keys = list(columns[0])
    skipped = {"algo.name", "algo.family", "reward.name", *["algo.rule"] * ("algo" in keys)}
    shown = [key for key in keys if key not in ("algo", "env")]
    return [
        _difference(key, [(s[key], row) for s, row in zip(each, columns, strict=True) if key in s])
        for key in differing(each)
        if key not in skipped and not any(overlap(key, column) for column in shown)
        if not _is_one_share(key, each)
    ]


def _is_one_share(key: str, each: Sequence[Settings]) -> bool:
    """A schedule that lasts the same share of each budget is the same schedule."""
    name, _, leaf = key.rpartition(".")
    pairs = [(s[key], s.get(f"budget.{s.get(f'{name}.unit')}")) for s in each if key in s]
    if leaf != "duration" or not all(isinstance(limit, int) for _, limit in pairs):
        return False
    duration, limit = max(pairs, key=lambda pair: pair[1] or 0)
    return all(abs(duration * other / limit - length) <= 1 for length, other in pairs)


def _difference(key: str, rows: list[tuple[Any, Mapping[str, Any]]]) -> Difference:
    for column in rows[0][1]:
        found = list(dict.fromkeys((row[column], value) for value, row in rows))
        if len(found) == len(dict(found)):
            values = [
                f"{value} for {level if column in GROUP_NAMES else f'{column}={level}'}"
                for level, value in found
            ]
            return Difference(key, listed(values, 6), column)
    return Difference(key, listed(list(dict.fromkeys(str(value) for value, _ in rows)), 6), None)
