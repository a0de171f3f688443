"""Gives a stored study more seeds or values. It is then like the whole study, stopped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rlbench.config import growth
from rlbench.config.catalogue import Catalogue
from rlbench.config.schema import Config
from rlbench.config.sweep import Configuration
from rlbench.errors import UserError, without_passwords
from rlbench.store import budgets, renumbering
from rlbench.store.folder import Folder
from rlbench.store.manifest import entries_of
from rlbench.store.revision import stored_configuration
from rlbench.study import creation, effectiveness, extension

INTENT = "growing"
"""Under this key, a manifest holds the lines of a growth that is accepted but not yet made."""


class Growth(NamedTuple):
    configurations: list[Configuration]
    facts: dict[str, Any]  # for the manifest


def plan(folder: Folder, lines: Sequence[str], catalogue: Catalogue, running: Config) -> Growth:
    """Checks all that a new study would, and changes nothing. `running` says where it will run."""
    for line in filter(growth.adds_values, lines if "searches" in folder.manifest else ()):
        raise UserError(f"{line}: a comparison of searches can take only more seeds.")
    stored = [stored_configuration(folder, entry.number) for entry in folder.entries]
    found, command = growth.grown(stored, folder.manifest["overrides"], lines, catalogue)
    facts: dict[str, Any] = {"overrides": list(map(without_passwords, command))}
    if len(found) > len(stored):
        place = {"device": running.device, "launcher": running.launcher}
        placed = [replace(each, config=each.config.model_copy(update=place)) for each in found]
        facts["remarks"] = effectiveness.review(placed, creation.specify_trials(placed))
    return Growth(found, facts)


def apply(folder: Folder, grown: Growth) -> None:
    """Call with the folder locked and sound."""
    before = folder.manifest
    facts = {
        k: v for k, v in before.items() if k not in ("config", "configurations", "trials", INTENT)
    }
    facts |= grown.facts | {"axis": creation.axis_for(grown.configurations)}
    manifest = creation.listing(folder, facts, grown.configurations)
    entries, renumbered = entries_of(manifest), np.empty(folder.trial_count, np.int64)
    by_config = {
        each.stored_as: entry for each, entry in zip(grown.configurations, entries, strict=True)
    }
    for old in folder.entries:
        new = by_config[old.number]
        order = new.seeds.argsort()
        renumbered[old.trials] = new.trials[
            order[np.searchsorted(new.seeds, old.seeds, sorter=order)]
        ]
    if any(manifest[key] != before[key] for key in ("config", "configurations", "trials")):
        manifest["growths"] = before.get("growths", 0) + 1
    renumbering.rearrange(folder, manifest, renumbered)


def apply_to_other_budgets(
    folder: Folder, lines: Sequence[str], catalogue: Catalogue, running: Config
) -> None:
    """So that going back to one doesn't shrink the study."""
    for name in budgets.names(folder):
        side = budgets.side(folder, name)
        side.upgrade()
        side.blocks.mend(side.blocks.find_damage())
        apply(side, plan(side, lines, catalogue, running))
        extension.rename(folder, side)
