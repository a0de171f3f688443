"""Expands a command's overrides into its configurations.

Hydra composes once for each choice of groups. Plain values are then set on that result, which is
some fifty times quicker than composing again, and gives the same config.
"""

import contextlib
import itertools
import math
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import hydra
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from rlbench.config.catalogue import BUILT_IN, GROUPS, Catalogue
from rlbench.config.launcher import is_for_launcher, read_launcher
from rlbench.config.overrides import MAX_TRIALS, Axis, Setting, read_axis, read_changes
from rlbench.config.schema import Config, Launcher
from rlbench.config.validation import as_cell, changed, flatten, show, unknown_key, validate
from rlbench.errors import UserError, suggest

TUNED_GYM_IDS = {
    "Acrobot-v1": "acrobot",
    "MountainCar-v0": "mountaincar",
    "Blackjack-v1": "blackjack",
}
_STUDY_WIDE = re.compile(r"workers|out|hydra.*|mlflow.*|eval\.metric")


@dataclass(frozen=True)
class Configuration:
    config: Config
    swept: dict[str, Any]
    seeds: tuple[int, ...]


class Composer:
    def __init__(self, catalogue: Catalogue) -> None:
        hydra.version.setbase("1.3")
        search_path = create_config_search_path(str(BUILT_IN))
        if catalogue.own is not None:
            last = SearchPathQuery(provider="schema")
            search_path.prepend("command-line", f"file://{catalogue.own.resolve()}", last)
        self.catalogue, self.loader = catalogue, ConfigLoaderImpl(search_path)
        self.parser = OverridesParser.create(self.loader)
        self._composed: dict[tuple[str, ...], tuple[DictConfig, Any]] = {}

    def axes(self, lines: Sequence[str]) -> list[Axis]:
        """The user's overrides, after those that a named experiment sweeps."""
        axes = [self._axis(line) for line in lines]
        planned = self._base([axis.settings[0] for axis in axes])[1].sweeper.get("params") or {}
        extra = [self._axis(f"{key}={values}") for key, values in planned.items()]
        # A key given twice keeps its later value, as in Hydra.
        return list(
            {axis.settings[0].text.partition("=")[0]: axis for axis in extra + axes}.values()
        )

    def _axis(self, line: str) -> Axis:
        if (
            line.lstrip("+").partition("=")[0] in GROUPS
        ):  # `+experiment=` is a habit of Hydra's users
            line = line.lstrip("+")
        elif line.startswith("env.kwargs."):
            line = f"++{line}"
        axis = read_axis(self.parser, line)
        if axis.swept and _STUDY_WIDE.fullmatch(axis.key):
            raise UserError(f"{axis.key} belongs to the whole study, so it can't be swept.")
        for setting in axis.settings if axis.key in GROUPS else ():
            options = self.catalogue.options(axis.key)
            if show(setting.value) not in options and setting.text != "experiment=null":
                hint = suggest(show(setting.value), options)
                raise UserError(f"{setting.text}: there is no such {axis.key}. {hint}")
        return axis

    def _shapes_the_tree(self, setting: Setting) -> bool:
        return (
            setting.text[0] in "+~"
            or setting.key.startswith("hydra.")
            or isinstance(setting.value, dict)
            or self.catalogue.is_group(setting.key)
        )

    def _base(self, settings: Sequence[Setting]) -> tuple[DictConfig, Any]:
        lines = tuple(s.text for s in with_tuned_env(settings) if self._shapes_the_tree(s))
        if lines not in self._composed:
            tree = self.loader.load_configuration("config", list(lines), RunMode.RUN, False)
            with open_dict(tree):
                self._composed[lines] = tree, tree.pop("hydra")
        return self._composed[lines]

    def launcher(self, settings: Sequence[Setting]) -> Launcher | None:
        node = self._base(settings)[1].launcher
        return read_launcher(_plain(node)) if "cluster" in node else None

    def compose(self, settings: Sequence[Setting]) -> dict[str, Any]:
        """Every job of a study sets the same keys, so the shared tree needs no copying."""
        tree, _ = self._base(settings)
        for setting in settings:
            if not self._shapes_the_tree(setting):
                try:
                    OmegaConf.update(tree, setting.key, setting.value, merge=True)
                except (OmegaConfBaseException, TypeError, ValueError, IndexError):
                    raise unknown_key(setting.key, _plain(tree, resolve=False)) from None
        return _plain(tree)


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
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        raise UserError(" ".join(str(error).partition("Config search path")[0].split())) from None


def expand(lines: Sequence[str], catalogue: Catalogue) -> list[Configuration]:
    with as_user_error():
        composer = Composer(catalogue)
        axes = composer.axes(lines)
        count = math.prod(len(axis.settings) for axis in axes)
        _check_size(count * _seeds_asked(axes))
        launcher = composer.launcher([axis.settings[0] for axis in axes])
        axes = [axis for axis in axes if not (launcher and is_for_launcher(axis.key))]
        if any(axis.key in ("hydra/sweeper", "hydra/launcher") for axis in axes):
            jobs = _ask_hydra(composer, axes)
        else:
            choices = itertools.product(*(axis.settings for axis in axes))
            jobs = [(settings, validate(composer.compose(settings))) for settings in choices]
    _check_size(sum(config.seeds for _, config in jobs))
    swept = [axis.key for axis in axes if axis.swept and axis.key != "seed"]
    return _launched(_gather_seeds(jobs, swept), launcher)


def relaunched(stored: list[Configuration], lines: Sequence[str]) -> list[Configuration]:
    """A study keeps its launcher, unless `lines` name another or change its settings."""
    launcher = stored[0].config.launcher
    if any(line.startswith("hydra/") for line in lines) or (lines and not launcher):
        with as_user_error():
            composer = Composer(Catalogue())
            launcher = composer.launcher([axis.settings[0] for axis in composer.axes(lines)])
    elif launcher:
        tree = {"hydra": {"launcher": launcher.model_dump()}}
        changes = read_changes(lines, ["hydra"], "resume")
        launcher = read_launcher(changed(tree, changes)["hydra"]["launcher"])
    return _launched(stored, launcher)


def _launched(
    configurations: list[Configuration], launcher: Launcher | None
) -> list[Configuration]:
    return [
        Configuration(c.config.model_copy(update={"launcher": launcher}), c.swept, c.seeds)
        for c in configurations
    ]


def _seeds_asked(axes: list[Axis]) -> int:
    values = [axis.settings[0].value for axis in axes if axis.key == "seeds"]
    return (
        int(values[0])
        if values and isinstance(values[0], int | float) and 1 <= values[0] < 1e18
        else 1
    )


def _check_size(trials: int) -> None:
    if trials > MAX_TRIALS:
        raise UserError(
            f"This study has {trials:,} trials, and the limit is {MAX_TRIALS:,}. Split it up."
        )


Job = tuple[Sequence[Setting], Config]


def _gather_seeds(jobs: list[Job], swept_keys: list[str]) -> list[Configuration]:
    """`seed=1,2,3` gives one configuration with three seeds, and a repeated value counts once."""
    gathered: dict[str, tuple[Config, dict[str, Any], dict[int, None]]] = {}
    for settings, config in jobs:
        checked = dict(flatten(config.model_dump())) if swept_keys else {}
        typed = {setting.key: setting.value for setting in settings}
        values = {key: checked.get(key, typed[key]) for key in swept_keys}
        swept = {k: as_cell(v) for k, v in values.items()}
        seeds = gathered.setdefault(repr(swept), (config, swept, {}))[2]
        seeds.update(dict.fromkeys(range(config.seed, config.seed + config.seeds)))
    return [
        Configuration(config, swept, tuple(seeds)) for config, swept, seeds in gathered.values()
    ]


def _ask_hydra(composer: Composer, axes: list[Axis]) -> list[Job]:
    """Lets the sweeper and launcher that the user named produce the jobs."""
    found: list[tuple[list[str], dict[str, Any]]] = []

    def collect(tree: DictConfig) -> None:
        found.append((list(HydraConfig.get().overrides.task), _plain(tree)))

    validate(composer.compose([axis.settings[0] for axis in axes]))
    with tempfile.TemporaryDirectory() as scratch:
        quiet = [
            f"hydra.sweep.dir='{scratch}'",
            "hydra/job_logging=none",
            "hydra/hydra_logging=none",
        ]
        run_hydra(["--multirun", *map(_line, axes), *quiet], composer.catalogue, collect)
    jobs: list[Job] = []
    for lines, tree in found:
        settings = [read_axis(composer.parser, line).settings[0] for line in lines]
        is_retuned = with_tuned_env(settings) != settings
        jobs.append((settings, validate(composer.compose(settings) if is_retuned else tree)))
    return jobs


def _line(axis: Axis) -> str:
    first, *rest = (setting.text for setting in axis.settings)
    return ",".join([first, *(text.partition("=")[2] for text in rest)])


def run_hydra(
    arguments: list[str], catalogue: Catalogue, task: Callable[[DictConfig], None]
) -> None:
    """Hydra's own entry point, which takes its arguments only from `sys.argv`."""
    own = [] if catalogue.own is None else ["--config-dir", str(catalogue.own)]
    theirs, sys.argv = sys.argv, ["rlbench", *own, *arguments]
    try:
        hydra.main(str(BUILT_IN), "config", version_base="1.3")(task)()
    finally:
        sys.argv = theirs


def _plain(tree: DictConfig, resolve: bool = True) -> dict[str, Any]:
    return cast(
        dict[str, Any], OmegaConf.to_container(tree, resolve=resolve, throw_on_missing=resolve)
    )
