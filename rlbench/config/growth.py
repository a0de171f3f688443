"""Works out a stored study's configurations, once it has more seeds or values.

New ones are composed from the study's own command. The defaults may have changed since it began,
so each then takes over whatever its nearest stored neighbour has that composing no longer gives.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlbench.config.catalogue import GROUPS, Catalogue
from rlbench.config.composer import Composer, as_user_error
from rlbench.config.overrides import MAX_TRIALS, Axis, Setting, new_parser, read_axis, read_changes
from rlbench.config.schema import Config
from rlbench.config.sweep import Configuration, expand, read_axes
from rlbench.config.trees import as_cell, flatten, show, updated
from rlbench.config.validation import changed, validate
from rlbench.errors import UserError

_REVISABLE = ("seeds=", "auto.", "eval.margin=")


def growing(lines: Sequence[str], swept: Sequence[str]) -> list[str]:
    """Those of a resume's lines that grow the study."""
    parser = new_parser()
    axes = [read_axis(parser, line) for line in lines]
    return [
        line
        for line, axis in zip(lines, axes, strict=True)
        if axis.swept or axis.key in (*swept, "sweep.sample") or line.startswith(_REVISABLE)
    ]


def adds_values(line: str) -> bool:
    return not line.startswith(_REVISABLE)


def grown(
    stored: Sequence[Configuration],
    command: Sequence[str],
    lines: Sequence[str],
    catalogue: Catalogue,
) -> tuple[list[Configuration], list[str]]:
    """The whole study's configurations, and its command. Nothing stored is left out."""
    keys = list(map(_key, lines))
    for key in (key for key in keys if keys.count(key) > 1):
        raise UserError(f"{key} is given twice. List its values together, with commas.")
    if "experiment" in keys and "experiment" not in stored[0].swept:
        raise UserError(
            "A study can't take another experiment. Train it, and use `rlbench report`."
        )
    revising = [s for s in lines if s.startswith(_REVISABLE) and _key(s) not in stored[0].swept]
    changes = read_changes(revising, ("seeds", "auto", "eval"), "resume")
    found = list(stored)
    if adding := [line for line in lines if line not in revising]:
        found, command = _with_values(stored, command, adding, catalogue)
    if changes:
        found = [_revised(each, changes) for each in found]
    if (count := sum(len(each.seeds) for each in found)) > MAX_TRIALS:
        raise UserError(f"This study would have {count:,} trials, and the limit is {MAX_TRIALS:,}.")
    return found, _with_lines(command, revising)


def _key(line: str) -> str:
    return line.lstrip("+").partition("=")[0]


def _with_lines(command: Sequence[str], lines: Sequence[str]) -> list[str]:
    """Each takes the place of the command's own line for that key, so the order stays."""
    new = {_key(line): line for line in lines}
    kept = [new.get(_key(line), line) for line in command]
    return list(dict.fromkeys([*kept, *new.values()]))


def _revised(old: Configuration, changes: dict[str, Any]) -> Configuration:
    config = validate(changed(old.config.model_dump(mode="json"), changes))
    before, after, seeds = old.config.seeds, config.seeds, old.seeds
    if after != "auto" and (key := next((k for k in changes if k.startswith("auto.")), None)):
        raise UserError(f"{key} would change nothing: seeds isn't auto. Add seeds=auto.")
    least = len(seeds) if before == "auto" else before
    if after != "auto" and not least <= after <= MAX_TRIALS:
        raise UserError(
            f"seeds={after}: a study can only grow, up to {MAX_TRIALS:,} trials, and this one has "
            f"{least} seeds{' in one configuration' * (before == 'auto')}."
        )
    if after == "auto" and max(seeds) - min(seeds) >= len(seeds):
        raise UserError("seeds=auto picks the seeds itself, and this study's were listed.")
    # `seed=1,100` has several runs of seeds, and each gets longer.
    known, more = set(seeds), len(config.first_seeds) - (len(seeds) if after == "auto" else least)
    longer = (s for seed in seeds for s in range(seed, seed + 1 + more * (seed + 1 not in known)))
    return replace(old, config=config, seeds=tuple(dict.fromkeys(longer)) if more > 0 else seeds)


def _with_values(
    stored: Sequence[Configuration],
    command: Sequence[str],
    lines: Sequence[str],
    catalogue: Catalogue,
) -> tuple[list[Configuration], list[str]]:
    before = _recomposed(stored, command, lines, catalogue)
    with as_user_error():
        composer = Composer(catalogue)
        axes = {axis.key: axis for axis in read_axes(composer, command)}
        groups = composer.hydra_value([a.settings[0] for a in axes.values()], "runtime.choices")
        typed = groups | {key: axis.settings[0].value for key, axis in axes.items()}
        command = _with_lines(command, _merged(lines, composer, axes, stored, typed))
    composed = expand(command, catalogue)
    labelled = [
        replace(old, swept={key: _value(old, key, typed) for key in composed[0].swept})
        for old in stored
    ]
    left = {_label(old): old for old in labelled}
    pairs = zip(labelled, stored, strict=True)
    neighbours = [(new.swept, old) for new, old in pairs if _label(old) in before]
    lists_seeds = any(_key(line) == "seed" and re.search(r"[,(]", line) for line in command)
    found = []
    for new in composed:
        if old := left.pop(_label(new), None):
            seeds = tuple(dict.fromkeys(new.seeds * lists_seeds + old.seeds))
            config = old.config.model_copy(update={"sweep": new.config.sweep})
            found.append(replace(new, config=config, seeds=seeds, stored_as=old.stored_as))
        else:
            nearest = min(neighbours, key=lambda pair: _distance(pair[0], new.swept))[1]
            config = _following(new, before[_label(nearest)], nearest)
            seeds = new.seeds if lists_seeds else tuple(config.first_seeds)
            found.append(replace(new, config=config, seeds=seeds))
    return [*found, *left.values()], command


def _value(old: Configuration, key: str, typed: dict[str, Any]) -> Any:
    """As a sweep would label it. A stored config names the study's own copy of a file."""
    if key in old.swept:
        return old.swept[key]
    is_typed = key == "env.file" and key in typed
    return as_cell(typed[key] if is_typed else old.config.value_at(key, typed.get(key)))


def _label(configuration: Configuration) -> frozenset[tuple[str, Any]]:
    return frozenset(configuration.swept.items())


def _distance(first: dict[str, Any], second: dict[str, Any]) -> int:
    """Another environment or algorithm is further than any number of other values."""
    return sum(1 if "." in key else len(first) for key in first if first[key] != second[key])


def _recomposed(
    stored: Sequence[Configuration],
    command: Sequence[str],
    lines: Sequence[str],
    catalogue: Catalogue,
) -> dict[frozenset[tuple[str, Any]], Configuration]:
    """What the study's command gives today."""
    if stored[0].config.sweep.sample and (
        other := next((s for s in lines if _key(s) != "sweep.sample"), None)
    ):
        raise UserError(f"{other}: a random sample can grow only by sweep.sample and seeds.")
    try:
        found = {_label(each): each for each in expand(command, catalogue)}
    except UserError as error:
        raise UserError(
            f"To add values, the study's own command must still work, but: {error} "
            "If it had a --config-dir, give that again."
        ) from None
    if not found.keys() <= set(map(_label, stored)):
        raise UserError(
            f"{lines[0]}: this study's command doesn't give its sweep, so only seeds can grow."
        )
    return found


def _merged(
    lines: Sequence[str],
    composer: Composer,
    axes: dict[str, Axis],
    stored: Sequence[Configuration],
    typed: dict[str, Any],
) -> list[str]:
    """The lines, with the values that the study has and they leave out."""
    sweep, merged = stored[0].config.sweep, {_key(line): line for line in lines}
    given = {axis.key: axis for axis in read_axes(composer, lines) if axis.key in merged}
    if sample := given.pop("sweep.sample", None):
        count = sample.settings[0].value
        if not isinstance(count, int) or count < (sweep.sample or count + 1):
            raise UserError(f"sweep.sample={count}: only a smaller random sample can grow to that.")
    for keys in {tuple(next((g for g in sweep.zipped if key in g), [key])) for key in given}:
        if not given.keys() >= set(keys) or len({len(given[key].settings) for key in keys}) > 1:
            raise UserError(
                f"{' and '.join(keys)} move together. Give equally many values of each."
            )
        present = [_present(key, composer, axes, stored, typed) for key in keys]
        old, new = (
            list(zip(*sides, strict=True))
            for sides in (present, [given[key].settings for key in keys])
        )
        had, asked = ([[setting.value for setting in row] for row in rows] for rows in (old, new))
        if not (all(row in asked for row in had) and given[keys[0]].swept):
            rows = old + [row for row, values in zip(new, asked, strict=True) if values not in had]
            for key, settings in zip(keys, zip(*rows, strict=True), strict=True):
                merged[key] = f"{merged[key].partition('=')[0]}={','.join(map(_text, settings))}"
    return list(merged.values())


def _present(
    key: str,
    composer: Composer,
    axes: dict[str, Axis],
    stored: Sequence[Configuration],
    typed: dict[str, Any],
) -> list[Setting]:
    """An unswept key that has several values has none to list. They stay, beside the grid."""
    if key in axes and (axes[key].swept or key in (*GROUPS, "env.file")):
        return axes[key].settings
    values = {show(_value(each, key, typed)) for each in stored}
    return read_axis(composer.parser, f"{key}={values.pop()}").settings if len(values) == 1 else []


def _text(setting: Setting) -> str:
    return str(setting.value) if setting.key == "experiment" else setting.text.partition("=")[2]


def _following(new: Configuration, composed: Configuration, stored: Configuration) -> Config:
    tree = new.config.model_dump(mode="json")
    mine, theirs, kept = (
        dict(flatten(c.config.model_dump(mode="json"))) for c in (new, composed, stored)
    )
    drift = {
        key: value
        for key, value in kept.items()
        if key not in new.swept or new.swept[key] == composed.swept.get(key)
        if key in mine and mine[key] == theirs.get(key, value) != value
    }
    return validate(updated(tree, drift)) if drift else new.config
