"""Who set each key. What the user wrote must take effect; a default only has to be sensible."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from rlbench.config.loading import Layer
from rlbench.config.overrides import Setting
from rlbench.config.trees import flatten
from rlbench.errors import UserError

_RECIPES = ("algo/", "reward/")  # groups whose files each stand for a few settings
_LABELS = ("env.name", "algo.name", "algo.family", "reward.name")


class Level(IntEnum):
    DEFAULT = 0
    PART = 1  # a file for an environment, an algorithm or a reward scheme
    EXPERIMENT = 2
    COMMAND = 3


class Origin(NamedTuple):
    level: Level
    name: str = ""  # of a file, or the choice that brought it in


Origins = dict[str, Origin]
"""By full key. Those that only the built-in defaults set are left out."""

DEFAULT = Origin(Level.DEFAULT)


def of_files(layers: Sequence[Layer], choices: Sequence[Setting]) -> Origins:
    chosen = {f"{s.key}/{s.value}": s.text for s in choices}
    origins: Origins = {}
    for layer in layers:
        if layer.name.startswith("experiment/"):
            origin = Origin(Level.EXPERIMENT, f"{layer.name}.yaml")
        elif layer.is_own or (layer.name in chosen and layer.name.startswith(_RECIPES)):
            origin = Origin(Level.PART, chosen.get(layer.name, f"{layer.name}.yaml"))
        else:
            continue
        if layer.name != "reward/default":
            origins |= {key: origin for key in layer.values if key not in _LABELS}
    return origins


def check_choices(layers: Sequence[Layer], choices: Sequence[Setting]) -> None:
    """An experiment is merged last, so it could undo all that `algo=sarsa` stands for."""
    chosen = {f"{s.key}/{s.value}": s.text for s in choices}
    later = {k: v for x in layers if x.name.startswith("experiment/") for k, v in x.values.items()}
    for layer in (layer for layer in layers if layer.name in chosen):
        undone = [key for key, value in layer.values.items() if later.get(key, value) != value]
        keys = layer.values.keys() - _LABELS
        is_void = layer.name.startswith(_RECIPES) and keys and keys <= set(undone)
        if is_void or set(undone) & set(_LABELS):
            raise UserError(
                f"{chosen[layer.name]} would be undone by the experiment, which sets "
                f"{', '.join(undone)}. Set the keys that you mean, or take them out of its file."
            )


def of_command(settings: Sequence[Setting]) -> Origins:
    written = flatten({setting.key: setting.value for setting in settings})
    return dict.fromkeys((key for key, _ in written), Origin(Level.COMMAND))


def is_record(layers: Sequence[Layer]) -> bool:
    """Whether an experiment spells out every setting, as a search's winner does."""
    return any(
        layer.name.startswith("experiment/") and "algo.family" in layer.values for layer in layers
    )
