"""Reads what `rlbench tune` is asked for: the starting settings, the space and the limits.

A space is written as Hydra writes a sweep, in a YAML file or on the command line.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from rlbench.algos.base import Learner
from rlbench.config import schema
from rlbench.config.catalogue import BUILT_IN, Catalogue
from rlbench.config.composer import as_user_error
from rlbench.config.idle import idle_settings
from rlbench.config.origins import Level, Origin
from rlbench.config.overrides import new_parser, parse, read_axis, read_changes
from rlbench.config.sweep import Configuration, expand
from rlbench.config.trees import flatten, show
from rlbench.config.validation import changed, checked, unknown_key
from rlbench.errors import UserError, suggest
from rlbench.sections import Section

Dimension = dict[str, Any]
"""`choices`, or else `low`, `high` and `log`."""

# Far from the seeds that a study uses, so that the winner's studies are on fresh ones.
_SEARCH_DEFAULTS = ("seed=1000000", "seeds=4")
_SEARCHABLE = ("algo.", "reward.")
_PACES = re.compile(r"algo\.[\w.]+\.(duration|decay)=")


class Request(NamedTuple):
    start: Configuration
    base: Configuration  # what candidates are made from: the start, with the units that they need
    space: dict[str, Dimension]
    limits: schema.Tune


class _Limits(Section):
    tune: schema.Tune


def is_for_search(line: str) -> bool:
    return line.lstrip("+").startswith("tune.")


def read_limits(changes: dict[str, Any], stored: dict[str, Any] | None = None) -> schema.Tune:
    tree = {"tune": stored} if stored else yaml.safe_load((BUILT_IN / "tune.yaml").read_bytes())
    return checked(_Limits, changed(tree, changes)).tune


def read_request(lines: Sequence[str], catalogue: Catalogue) -> Request:
    parser = new_parser()
    lines = ["tune.final_seeds=auto" if line == "seeds=auto" else line for line in lines]
    named = [line.partition("=")[2] for line in lines if line.startswith("space=")]
    limits = read_limits(read_changes([s for s in lines if is_for_search(s)], ["tune"], "tune"))
    rest = [line for line in lines if not (is_for_search(line) or line.startswith("space="))]
    ranges = [line for line in rest if parse(parser, line).is_sweep_override()]
    fixed = [line for line in rest if line not in ranges]

    try:
        start, *others = expand([*_SEARCH_DEFAULTS, *fixed], catalogue)
    except UserError:  # an exponential schedule may be valid only with its decay
        start, *others = expand(
            [*_SEARCH_DEFAULTS, *fixed, *_first_paces(parser, ranges)], catalogue
        )
    if start.config.seeds == "auto":  # an experiment's: it is for the final evaluation
        return read_request(["tune.final_seeds=auto", *lines, _SEARCH_DEFAULTS[1]], catalogue)
    if others:
        raise UserError(f"This experiment sweeps {', '.join(start.swept)}. Give each one value.")
    if not isinstance(start.config.algo, Learner):
        raise UserError(f"algo={start.config.algo.name} doesn't learn, so it has nothing to tune.")
    typed = {parse(parser, line).key_or_group for line in ranges}
    if named or not ranges:
        given = {line.lstrip("+").partition("=")[0] for line in fixed}
        listed = _read_space(named[-1] if named else start.config.algo.space, catalogue)
        typed |= listed.keys() if named else set()
        listed = {k: v for k, v in listed.items() if k not in given and (named or _acts(start, k))}
        ranges = [f"{key}={text}" for key, text in listed.items()] + ranges
    if not ranges:
        raise UserError(
            "Every key of the space has been given one value, so nothing is left to tune."
        )
    tree = start.config.model_dump(mode="json")
    with as_user_error():
        space = dict(_dimension(parser, line, tree) for line in ranges)
    firsts = _first_paces(parser, ranges)
    base = expand([*_SEARCH_DEFAULTS, *fixed, *firsts], catalogue)[0] if firsts else start
    origins = {k: o for k, o in base.origins.items() if k not in space}
    if limits.final_seeds == "auto":
        origins = {k: o for k, o in origins.items() if not k.startswith("auto.")}
    origins |= dict.fromkeys(typed, Origin(Level.COMMAND))
    return Request(start, replace(base, origins=origins), space, limits)


def _first_paces(parser: OverridesParser, ranges: Sequence[str]) -> list[str]:
    """A duration or a decay that is searched counts the same unit as one that is given."""
    lines = []
    for line in filter(_PACES.match, ranges):
        override: Any = parse(parser, line)
        if override.is_interval_sweep():
            lines.append(f"{override.key_or_group}={override._value.start}")
        else:
            lines.append(read_axis(parser, line).settings[0].text)
    return lines


def _acts(start: Configuration, key: str) -> bool:
    """Whether it is worth a place in the default space, which also tries each loss."""
    config, algo = start.config, start.config.algo
    if key == "algo.loss":
        config = config.model_copy(update={"algo": algo.model_copy(update={"loss": "mse"})})
    return not any(idle.covers(key) for idle in idle_settings(config))


def _read_space(name: str, catalogue: Catalogue) -> dict[str, str]:
    options = catalogue.options("space")
    file = options.get(name, Path(name).expanduser())
    if not file.is_file():
        raise UserError(f"space={name}: there is no such space or file. {suggest(name, options)}")
    with as_user_error():
        tree = yaml.load(file.read_bytes(), yaml.BaseLoader)  # Hydra reads the values
    if not isinstance(tree, dict):
        raise UserError(f"{file} should have lines such as `algo.gamma: 0.9, 0.99`.")
    return {
        key: f"choice({show(value)[1:-1]})" if isinstance(value, list) else value
        for key, value in flatten(tree)
    }


def _dimension(parser: OverridesParser, line: str, tree: dict[str, Any]) -> tuple[str, Dimension]:
    override, values = parse(parser, line), dict(flatten(tree))
    key = override.key_or_group
    if key in tree or (key in values and not key.startswith(_SEARCHABLE)):
        raise UserError(f"{line}: only keys under algo and reward can be searched. Give one value.")
    if key not in values:
        raise unknown_key(key, tree)
    if not override.is_interval_sweep():
        return key, {"choices": [setting.value for setting in read_axis(parser, line).settings]}
    sweep: Any = override._value
    kind = int if type(values[key]) is int or type(sweep.start) is int else float
    is_log = "log" in sweep.tags
    if not (0 if is_log else -1e300) < sweep.start < sweep.end < 1e300:
        raise UserError(f"{line}: an interval rises{', from above 0 if it is log' * is_log}.")
    return key, {"low": kind(sweep.start), "high": kind(sweep.end), "log": is_log}


def extremes(dimension: Dimension) -> list[Any]:
    return dimension.get("choices") or [dimension["low"], dimension["high"]]
