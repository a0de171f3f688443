"""Readings: the plausible ways to fill in what a study's source leaves unsaid.

Each open choice becomes a swept key, `reading.CHOICE`, whose values stand for some overrides.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from rlbench.config.overrides import Axis, Setting, overlap, read_axis
from rlbench.config.trees import flatten, show
from rlbench.errors import UserError, suggest

PREFIX = "reading."
Declared = dict[str, dict[str, list[Setting]]]
"""By choice, and then by option."""

_MAY_SET = ("env", "algo", "reward", "budget", "eval", "policy", "terms")
_EXAMPLE = "as in `loss: {squared: [algo.loss=mse], huber: [algo.loss=huber]}`"


def read(tree: Any, parser: OverridesParser) -> Declared:
    """From the config's `readings`. A choice that is null has been taken out."""
    if not isinstance(tree or {}, dict):
        raise UserError(f"readings should name each choice and its options, {_EXAMPLE}.")
    declared = {}
    for choice, options in ((c, o) for c, o in (tree or {}).items() if o is not None):
        where = f"readings.{choice}"
        if not isinstance(options, dict) or len(options) < 2:
            raise UserError(f"{where} should name at least two options, {_EXAMPLE}.")
        for name in (n for n in (choice, *options) if not str(n).isidentifier() or n != str(n)):
            raise UserError(f"{where}: YAML reads {show(name)} as no name. Use a word, {_EXAMPLE}.")
        declared[choice] = {
            name: _settings(f"{where}.{name}", lines, parser) for name, lines in options.items()
        }
    return declared


def _settings(where: str, lines: Any, parser: OverridesParser) -> list[Setting]:
    if not (isinstance(lines, list) and all(isinstance(s, str) and "=" in s for s in lines)):
        raise UserError(
            f"{where} should be a list of overrides, {_EXAMPLE}. Quote any that has a comma."
        )
    axes = [read_axis(parser, f"{'++' * s.startswith('env.kwargs.')}{s}") for s in lines]
    for axis in axes:
        if axis.swept:
            raise UserError(f"{where} sweeps {axis.key}. Give each value an option of its own.")
        if axis.key.partition(".")[0] not in _MAY_SET or axis.key in ("eval.metric", "eval.margin"):
            raise UserError(f"{where} sets {axis.key}, which isn't a setting of the trials.")
    return [axis.settings[0] for axis in axes]


def axes(declared: Declared, given: Sequence[Axis]) -> list[Axis]:
    """For the choices that are still open."""
    keys = {PREFIX + choice: options for choice, options in declared.items()}
    return [
        Axis(key, [Setting(key, name, f"{key}='{name}'") for name in options], swept=True)
        for key, options in keys.items()
        if all(axis.key != key for axis in given)
    ]


def chosen(settings: Sequence[Setting]) -> dict[str, str]:
    return {s.key.removeprefix(PREFIX): show(s.value) for s in settings if s.key.startswith(PREFIX)}


def spelled_out(settings: Sequence[Setting], declared: Declared) -> list[Setting]:
    """With each chosen option's overrides in its place."""
    found = [setting for setting in settings if not setting.key.startswith(PREFIX)]
    owners = {key: setting.text for setting in found for key in _keys(setting)}
    for choice, name in chosen(settings).items():
        if choice not in declared:
            hint = suggest(choice, declared) if declared else "Declare it under readings."
            raise UserError(f"{PREFIX}{choice}: this experiment leaves no such choice open. {hint}")
        label, options = f"{PREFIX}{choice}={name}", declared[choice]
        if name not in options:
            raise UserError(f"{label}: there is no such option. {suggest(name, options)}")
        keys = [key for setting in options[name] for key in _keys(setting)]
        for key in (key for key in keys if key in owners):
            raise UserError(
                f"{owners[key]} and {label} both set {key}. {_way_out(choice, options, key)}"
            )
        owners |= dict.fromkeys(keys, label)
        found += options[name]
    return found


def _keys(setting: Setting) -> list[str]:
    return [key for key, _ in flatten({setting.key: setting.value})]


def _way_out(choice: str, options: Mapping[str, Sequence[Setting]], key: str) -> str:
    for name, settings in options.items():
        if not any(overlap(key, setting.key) for setting in settings):
            return f"Choose a reading that leaves it alone, such as {PREFIX}{choice}={name}."
    return f"To leave that choice out, add readings.{choice}=null."
