"""Expands a command's overrides into its configurations, as Hydra's basic sweeper would."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rlbench.config import grid, hydra_settings, readings
from rlbench.config.catalogue import GROUPS, Catalogue
from rlbench.config.composer import Composer, Job, as_user_error
from rlbench.config.hydra_settings import is_for_launcher, read_launcher
from rlbench.config.loading import alias_of
from rlbench.config.origins import Level, Origins
from rlbench.config.overrides import (
    MAX_TRIALS,
    Axis,
    Setting,
    names_a_file,
    overlap,
    read_axis,
    read_changes,
)
from rlbench.config.schema import Config
from rlbench.config.trees import MULTIRUN_FLAGS, as_cell, flatten, show
from rlbench.config.validation import Validator, changed, validate
from rlbench.errors import UserError, suggest
from rlbench.streams import counted

_STUDY_WIDE = re.compile(r"workers|out|hydra.*|mlflow.*|eval\.(metric|margin)|(auto|sweep)\b.*")


@dataclass(frozen=True)
class Configuration:
    config: Config
    swept: dict[str, Any]
    seeds: tuple[int, ...]
    stored_as: int | None = None  # its number, if it comes from a study's folder
    # The rest is known only when it has just been composed.
    origins: Origins = field(default_factory=dict)
    notes: Sequence[str] = ()
    name: str | None = None  # the study's, if the user gave one


def read_axes(composer: Composer, lines: Sequence[str]) -> list[Axis]:
    """The user's overrides, after those that a named experiment sweeps, and then its readings."""
    axes = [_axis(composer, line) for line in lines]
    fixed = [axis.settings[0] for axis in axes if not axis.swept]
    # Hydra looks for a planned sweep before it has picked an option of any swept group.
    fixed = [s for s in fixed if composer.chooses_a_group(s) or not _needs_a_group(s)]
    fixed = [s for s in fixed if not s.key.startswith(readings.PREFIX)]
    planned = composer.hydra_value(fixed, "sweeper.params") or {}
    extra = [_axis(composer, f"{key}={values}") for key, values in planned.items()]
    _check_repeats(composer, axes)
    axes = list({_head(axis): axis for axis in extra + axes}.values())
    return axes + readings.axes(composer.declared(fixed), axes)


def _needs_a_group(setting: Setting) -> bool:
    return setting.key.partition(".")[0] in ("env", "algo", "reward") and (
        setting.text[0] in "+~" or isinstance(setting.value, dict) or "." in setting.key
    )


def _head(axis: Axis) -> str:
    return axis.settings[0].text.partition("=")[0]


def _check_repeats(composer: Composer, axes: list[Axis]) -> None:
    """Of a key given twice, Hydra's sweeper keeps the later value in the earlier place. A single
    run applies both in turn, which may give another config."""
    for (i, first), (j, second) in itertools.combinations(enumerate(axes), 2):
        if _head(first) != _head(second) or composer.chooses_a_group(first.settings[0]):
            continue
        between = [a for a in axes[i + 1 : j] if not composer.chooses_a_group(a.settings[0])]
        is_crossed = any(overlap(a.key, first.key) and _head(a) != _head(first) for a in between)
        if is_crossed or any(isinstance(a.settings[0].value, dict) for a in (first, second)):
            raise UserError(
                f"{first.key} is given twice, and part of it would be lost. Merge them."
            )


def _axis(composer: Composer, line: str) -> Axis:
    key, _, value = line.lstrip("+").partition("=")
    if key in GROUPS and not value.startswith("{"):  # `+experiment=` is a habit of Hydra's users
        line = line.lstrip("+")
    elif line.startswith(("env.kwargs.", "mlflow.tags.")):
        line = f"++{line}"
    axis = read_axis(composer.parser, line)
    if axis.swept and _STUDY_WIDE.fullmatch(axis.key):
        raise UserError(f"{axis.key} belongs to the whole study, so it can't be swept.")
    for setting in axis.settings:
        hydra_settings.check(setting.key, setting.value)
        if not names_a_file(setting.key, setting.value):
            _check_option(composer, setting)
    return replace(axis, settings=[_by_alias(composer, setting) for setting in axis.settings])


def _by_alias(composer: Composer, setting: Setting) -> Setting:
    if not names_a_file(setting.key, setting.value):
        return setting
    file = Path(setting.value).expanduser()
    if (file / "study.json").is_file():
        raise UserError(
            f"experiment={setting.value} is a study. Name one of the files in its configs/."
        )
    if file.is_file():
        return replace(setting, text=f"experiment={alias_of(file)}")
    if setting.value == file.name and file.stem in composer.catalogue.options("experiment"):
        return replace(setting, text=f"experiment={file.stem}")
    raise UserError(f"experiment={setting.value}: there is no such file.")


def _check_option(composer: Composer, setting: Setting) -> None:
    group, value = setting.key.removesuffix(".name"), show(setting.value)
    if group not in GROUPS or setting.text == "experiment=null" or isinstance(setting.value, dict):
        return
    options = composer.catalogue.options(group)
    if setting.key != group and value in options:
        raise UserError(f"{setting.text} would change only a label. Write {group}={value}.")
    if setting.key == group and value not in options:
        raise UserError(f"{setting.text}: there is no such {group}. {suggest(value, options)}")


def expand(lines: Sequence[str], catalogue: Catalogue) -> list[Configuration]:
    with as_user_error():
        composer = Composer(catalogue)
        axes = read_axes(composer, [line for line in lines if line not in MULTIRUN_FLAGS])
        first = [axis.settings[0] for axis in axes]
        count, choices = grid.combinations(axes, validate(composer.compose(first).tree).sweep)
        _check_size(count * _seeds_asked(axes))
        choices = counted(choices, count, "composing")
        keys = [axis.key for axis in axes if axis.swept and axis.key != "seed"]
        keys += _keys_that_follow_the_seed(composer, axes)
        found = _gather_seeds(composer, choices, list(dict.fromkeys(keys)))
        is_multirun = any(a.swept for a in axes) or any(flag in lines for flag in MULTIRUN_FLAGS)
        whole, name = hydra_settings.read(composer, first, is_multirun)
    _check_size(sum(len(configuration.seeds) for configuration in found))
    _check_study_wide(found)
    if any(c.config.seeds == "auto" for c in found):
        for key in {axis.key for axis in axes if axis.swept} & {"seed", "seeds"}:
            raise UserError(f"seeds=auto picks the seeds itself, so {key} can't be swept.")
    notes = _unplanned(composer, axes)
    if any(getattr(c.config, key) != value for key, value in whole.items() for c in found):
        found = [replace(c, config=c.config.model_copy(update=whole)) for c in found]
    return (
        [replace(c, name=name, notes=[*c.notes, *notes]) for c in found] if name or notes else found
    )


def _keys_that_follow_the_seed(composer: Composer, axes: list[Axis]) -> list[str]:
    """With `seed=1,2 env.seed=${seed}`, the two aren't seeds of one configuration."""
    if not any(axis.swept and axis.key == "seed" for axis in axes):
        return []
    ends = ([axis.settings[end * (axis.key == "seed")] for axis in axes] for end in (0, -1))
    first, last = (dict(flatten(composer.compose(settings).tree)) for settings in ends)
    keys = [key for key in first if first[key] != last[key] and key != "seed"]
    return [key for key in keys if not _STUDY_WIDE.fullmatch(key)]


def _unplanned(composer: Composer, axes: list[Axis]) -> list[str]:
    return [
        f"{setting.text} runs without its own sweep, as in Hydra, since experiment is swept."
        for axis in axes
        if axis.swept and axis.key == "experiment"
        for setting in axis.settings
        if composer.hydra_value([setting], "sweeper.params") or composer.declared([setting])
    ]


def _check_study_wide(found: list[Configuration]) -> None:
    if len({configuration.config.seeds == "auto" for configuration in found}) > 1:
        raise UserError("seeds=auto belongs to the whole study, but varies over this sweep.")
    for key in ("workers", "out", "mlflow"):
        if any(getattr(each.config, key) != getattr(found[0].config, key) for each in found):
            raise UserError(f"{key} belongs to the whole study, but varies over this sweep.")


def relaunched(stored: list[Configuration], lines: Sequence[str]) -> list[Configuration]:
    """A study keeps its launcher, unless `lines` name another or change its settings."""
    launcher = stored[0].config.launcher
    if any(line.startswith("hydra/") for line in lines) or (lines and not launcher):
        launcher = expand([line for line in lines if is_for_launcher(line)], Catalogue())[
            0
        ].config.launcher
    elif launcher:
        tree = {"hydra": {"launcher": launcher.model_dump()}}
        changes = read_changes(lines, ["hydra"], "resume")
        launcher = read_launcher(changed(tree, changes)["hydra"]["launcher"])
    return [replace(c, config=c.config.model_copy(update={"launcher": launcher})) for c in stored]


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


def _gather_seeds(
    composer: Composer, choices: Iterable[Sequence[Setting]], swept_keys: list[str]
) -> list[Configuration]:
    """`seed=1,2,3` gives one configuration with three seeds, and a repeated value counts once."""
    gathered: dict[str, Configuration] = {}
    seeds: dict[str, list[int]] = defaultdict(list)
    validate = Validator()
    for settings in choices:
        job = composer.compose(settings)
        config = validate(job.tree)
        _check_size(len(config.first_seeds))
        typed = {setting.key: setting.value for setting in settings}
        swept = {key: as_cell(config.value_at(key, typed.get(key))) for key in swept_keys}
        if (label := repr(swept)) not in gathered:
            gathered[label] = Configuration(config, swept, (), None, _choices(job), job.notes)
        seeds[label] += config.first_seeds
    return [replace(c, seeds=tuple(dict.fromkeys(seeds[label]))) for label, c in gathered.items()]


def _choices(job: Job) -> Origins:
    """A record of every setting isn't asking for each of them to act."""
    if not job.is_record:
        return job.origins
    return {key: origin for key, origin in job.origins.items() if origin.level == Level.COMMAND}
