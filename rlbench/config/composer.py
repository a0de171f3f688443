"""Composes one configuration.

Hydra merges the files once for each choice of groups. A plain value that no other override touches
is then set on a copy of that result, which is hundreds of times quicker and gives the same config.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlbench.config import budget, origins, readings
from rlbench.config.catalogue import Catalogue
from rlbench.config.loading import ALIAS, Layer, Loader, Tree, plain
from rlbench.config.origins import Level, Origins
from rlbench.config.overrides import Setting, new_parser, overlap
from rlbench.config.trees import flatten, show, updated
from rlbench.config.validation import unknown_key
from rlbench.errors import UserError, suggest

TUNED_GYM_IDS = {
    "Acrobot-v1": "acrobot",
    "MountainCar-v0": "mountaincar",
    "Blackjack-v1": "blackjack",
}


class _Base(NamedTuple):
    tree: Tree
    values: dict[str, Any]  # the same, by full key
    hydra: Tree
    layers: list[Layer]
    origins: Origins


_BUILT_IN_BASES: dict[tuple[str, ...], _Base] = {}
"""Kept from one study to the next, since only a user's own files can change meanwhile."""


@dataclass(frozen=True)
class Job:
    tree: Tree
    origins: Origins
    implied: dict[str, Any]  # what was changed after Hydra's part
    is_record: bool
    notes: list[str]


class Composer:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.loader = catalogue, Loader(catalogue)
        self.parser = new_parser(self.loader)
        self._is_group = functools.cache(catalogue.is_group)
        self._own_bases: dict[tuple[str, ...], _Base] = {}
        self._declared: dict[tuple[str, ...], readings.Declared] = {}
        self._resolver_cache = OmegaConf.get_cache(OmegaConf.create())  # one ${now:} for all jobs

    def compose(self, settings: Sequence[Setting]) -> Job:
        reading, settings = readings.chosen(settings), self.spelled_out(settings)
        base, given = self._split(settings)
        command = origins.of_command([s for s in settings if not self.chooses_a_group(s)])
        written = base.origins | command
        implied = _over_presets(base, command) | ({"reading": reading} if reading else {})
        if terms := (base.values | given).get("terms"):
            implied |= self._on_terms(show(terms), settings, base, written)
        values = base.values | given | implied
        implied |= budget.replaced_limits(values, written) | budget.named_units(values)
        tree, values = updated(base.tree, given | implied), values | implied
        if _needs_resolving(values):
            root = self._resolvable(tree, base, settings)
            tree = {key: _resolved(root[key]) for key in tree}
            values = dict(flatten(tree))
        followers = budget.counted_shares(tree, values, _usual_limit(base))
        followers |= budget.shorter_warmup(values, written)
        notes = budget.unit_notes(values, values | followers, written) if written else []
        is_record = origins.is_record(base.layers)
        return Job(updated(tree, followers), written, implied | followers, is_record, notes)

    def declared(self, settings: Sequence[Setting]) -> readings.Declared:
        """The readings of the chosen experiment."""
        own = [s for s in settings if self.chooses_a_group(s) or overlap(s.key, "readings")]
        lines = tuple(setting.text for setting in own)
        if lines not in self._declared:
            tree = self._base(with_tuned_env(own)).tree
            if tree["reading"]:
                raise UserError(
                    "A file can't set `reading`. Give reading.CHOICE=OPTION in the command, "
                    "or take that choice out of `readings` and set its keys."
                )
            self._declared[lines] = readings.read(tree["readings"], self.parser)
        return self._declared[lines]

    def spelled_out(self, settings: Sequence[Setting]) -> Sequence[Setting]:
        has_some = readings.chosen(settings)
        return readings.spelled_out(settings, self.declared(settings)) if has_some else settings

    def hydra_value(self, settings: Sequence[Setting], key: str) -> Any:
        """One of Hydra's own settings, which may refer to the others."""
        base, given = self._split(self.spelled_out(settings), lenient=True)
        value: Any = base.hydra
        for name in key.split("."):
            value = value.get(name)
        if "${" not in repr(value):
            return value
        root = self._resolvable(updated(base.tree, given), base, settings, with_hydra=True)
        return _resolved(OmegaConf.select(root, f"hydra.{key}", throw_on_missing=True))

    def _resolvable(
        self, tree: Tree, base: _Base, settings: Sequence[Setting], with_hydra: bool = False
    ) -> DictConfig:
        if with_hydra or "${hydra" in repr(tree):
            lines = sorted(s.text for s in settings if not s.key.startswith("hydra"))
            facts = {"job.override_dirname": ",".join(lines), "runtime.cwd": str(Path.cwd())}
            tree = _without_resolver(tree | {"hydra": updated(base.hydra, facts)})
        root = OmegaConf.create(tree)
        root._metadata.resolver_cache = self._resolver_cache
        return root

    def _split(
        self, settings: Sequence[Setting], lenient: bool = False
    ) -> tuple[_Base, dict[str, Any]]:
        """What Hydra composes, and the plain values to set on it."""
        settings = with_tuned_env(settings)
        alone = _untouched(tuple(s.key for s in settings if not self.chooses_a_group(s)))
        given = {s.key: s.value for s in settings if s.key in alone and self._is_plain(s)}
        base = self._base([s for s in settings if s.key not in given])
        if strays := given.keys() - base.values.keys():  # a list's entry, or a mistake
            given = {key: value for key, value in given.items() if key not in strays}
            if not lenient:
                base = self._base([s for s in settings if s.key not in given])
        return base, given

    def _is_plain(self, setting: Setting) -> bool:
        return not (
            setting.text[0] in "+~"
            or setting.key.startswith("hydra.")
            or isinstance(setting.value, dict)
        )

    def chooses_a_group(self, setting: Setting) -> bool:
        """`algo=dqn` does, and `algo={gamma:0.5}` doesn't."""
        return self._is_group(setting.key) and not isinstance(setting.value, dict)

    def _base(self, settings: Sequence[Setting]) -> _Base:
        lines = tuple(setting.text for setting in settings)
        bases = self._own_bases if self.catalogue.own or ALIAS in repr(lines) else _BUILT_IN_BASES
        if lines not in bases:
            try:
                tree, layers = self.loader.load(list(lines))
            except HydraException as error:
                raise self._explained(error, settings) from None
            hydra = tree.pop("hydra")
            found = origins.of_files(layers, settings)
            origins.check_choices(layers, settings)
            bases[lines] = _Base(tree, dict(flatten(tree)), hydra, layers, found)
        return bases[lines]

    def _explained(self, error: HydraException, settings: Sequence[Setting]) -> Exception:
        groups = [setting for setting in settings if self.chooses_a_group(setting)]
        for setting in settings:
            if setting not in groups and f"Could not override '{setting.key}'" in str(error):
                return unknown_key(setting.key, self._base(groups).tree)
        return error

    def _on_terms(
        self, name: str, settings: Sequence[Setting], base: _Base, written: Origins
    ) -> dict[str, Any]:
        """Another algorithm's tuned values, but for those that make each algorithm what it is."""
        if name not in (options := self.catalogue.options("algo")):
            raise UserError(f"terms={name}: there is no such algo. {suggest(name, options)}")
        groups = [
            s for s in with_tuned_env(settings) if self.chooses_a_group(s) and s.key != "algo"
        ]
        model = self._base([*groups, Setting("algo", name, f"algo={name}")])
        if "algo.rule" not in model.values:
            raise UserError(f"terms={name}: it doesn't learn, so it has no tuned values to lend.")
        layers = base.layers + model.layers
        shared = {layer.name for layer in base.layers} & {layer.name for layer in model.layers}
        tuned = {k for layer in layers if layer.name.startswith("preset/") for k in layer.values}
        defining = {
            key
            for layer in layers
            if layer.name.startswith("algo/") and layer.name not in shared
            if not layer.name.startswith("algo/shared/")
            for key in layer.values
        }
        keys = (tuned - defining - written.keys()) & base.values.keys() & model.values.keys()
        return {key: model.values[key] for key in sorted(keys)}


def _usual_limit(base: _Base) -> str:
    presets = (layer.values for layer in base.layers if layer.name.startswith("preset/"))
    return "episodes" if any(values.get("budget.episodes") for values in presets) else "steps"


def _over_presets(base: _Base, command: Origins) -> dict[str, Any]:
    """Hydra merges our presets after the user's own files, whose values must still count."""
    if not any(origin.level == Level.PART for origin in base.origins.values()):
        return {}
    own = {k: v for layer in base.layers if layer.is_own for k, v in layer.values.items()}
    return {
        key: value
        for key, value in own.items()
        if key in base.values and base.origins.get(key, origins.DEFAULT).level == Level.PART
        if not any(overlap(key, given) for given in command)
    }


def _without_resolver(node: Any) -> Any:
    """`${hydra:key}` reads a global that belongs to whatever Hydra application has called us."""
    if isinstance(node, dict):
        return {key: _without_resolver(value) for key, value in node.items()}
    return node.replace("${hydra:", "${hydra.") if isinstance(node, str) else node


def _resolved(node: Any) -> Any:
    return plain(node, resolve=True) if OmegaConf.is_config(node) else node


def _needs_resolving(values: dict[str, Any]) -> bool:
    texts = [value for value in values.values() if isinstance(value, (str, list, dict))]
    return "???" in texts or "${" in repr(texts)


@functools.cache
def _untouched(keys: tuple[str, ...]) -> set[str]:
    """The keys whose place among the overrides can't matter."""
    return {key for key in keys if sum(overlap(key, other) for other in keys) == 1}


def with_tuned_env(settings: Sequence[Setting]) -> list[Setting]:
    """Makes `env=gym env.id=Acrobot-v1` mean `env=acrobot`, which has tuned defaults."""
    ids = [show(s.value) for s in settings if s.key == "env.id"]
    name = TUNED_GYM_IDS.get(ids[-1]) if ids else None
    return [
        Setting("env", name, f"env={name}") if name and s.text == "env=gym" else s for s in settings
    ]


@contextlib.contextmanager
def as_user_error() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no default. Give it a value.") from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(" ".join(str(error).partition("Config search path")[0].split())) from None
