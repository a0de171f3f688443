"""Works out a stored study's configurations, once it has more seeds or values.

New ones are composed from the study's own command. The defaults may have changed since it began,
so each then takes over whatever its nearest stored neighbour has that composing no longer gives.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rlbench.config.catalogue import Catalogue
from rlbench.config.composer import Composer, as_user_error
from rlbench.config.overrides import MAX_TRIALS, Axis, new_parser, read_axis, read_changes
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


def grown(
    stored: Sequence[Configuration],
    command: Sequence[str],
    lines: Sequence[str],
    catalogue: Catalogue,
) -> tuple[list[Configuration], list[str]]:
    """The whole study's configurations, and its command. Nothing stored is left out."""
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
        merged = [_merged(line, composer, axes, stored, typed) for line in lines]
    command = _with_lines(command, merged)
    composed = expand(command, catalogue)
    keys = list(composed[0].swept)
    labelled = [
        replace(
            old,
            swept={
                k: old.swept.get(k, as_cell(old.config.value_at(k, typed.get(k)))) for k in keys
            },
        )
        for old in stored
    ]
    left = {_label(old): old for old in labelled}
    neighbours = [
        (new.swept, old) for new, old in zip(labelled, stored, strict=True) if _label(old) in before
    ]
    found = []
    for new in composed:
        if old := left.pop(_label(new), None):
            seeds = tuple(dict.fromkeys(new.seeds + old.seeds))
            config = old.config.model_copy(update={"sweep": new.config.sweep})
            found.append(replace(new, config=config, seeds=seeds, stored_as=old.stored_as))
        else:
            nearest = min(neighbours, key=lambda pair: _distance(pair[0], new.swept))[1]
            found.append(_following(new, before[_label(nearest)], nearest))
    return [*found, *left.values()], command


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
    line: str,
    composer: Composer,
    axes: dict[str, Axis],
    stored: Sequence[Configuration],
    typed: dict[str, Any],
) -> str:
    """The line, with the values that the study has and it leaves out."""
    [new] = [axis for axis in read_axes(composer, [line]) if axis.key == _key(line)]
    config = stored[0].config
    if new.key == "sweep.sample":
        count = new.settings[0].value
        if not isinstance(count, int) or count < (config.sweep.sample or count + 1):
            raise UserError(
                f"{line}: only a study that is a smaller random sample can grow to that."
            )
        return line
    old = axes.get(new.key)
    if old is None or not old.swept:
        values = {show(each.config.value_at(new.key, typed.get(new.key))) for each in stored}
        if len(values) > 1:  # they stay, beside the grid
            return line
        is_group = composer.chooses_a_group(new.settings[0])
        old = old if old and is_group else read_axis(composer.parser, f"{new.key}={values.pop()}")
    given = [setting.value for setting in new.settings]
    if all(setting.value in given for setting in old.settings) and new.swept:
        return line
    had = [setting.value for setting in old.settings]
    settings = [*old.settings, *(each for each in new.settings if each.value not in had)]
    texts = [str(s.value) if s.key == "experiment" else s.text.partition("=")[2] for s in settings]
    return f"{line.partition('=')[0]}={','.join(texts)}"


def _following(new: Configuration, composed: Configuration, stored: Configuration) -> Configuration:
    tree = new.config.model_dump(mode="json")
    mine, theirs, kept = (
        dict(flatten(c.config.model_dump(mode="json"))) for c in (new, composed, stored)
    )
    drift = {
        key: value
        for key, value in kept.items()
        if key in mine and key not in new.swept and mine[key] == theirs.get(key, value) != value
    }
    return replace(new, config=validate(updated(tree, drift))) if drift else new
