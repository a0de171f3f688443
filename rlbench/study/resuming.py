"""Takes up a stored study again: finishes it, grows it, or gives it another budget."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlbench import tracking
from rlbench.config import growth
from rlbench.config.catalogue import Catalogue
from rlbench.config.hydra_settings import is_for_launcher
from rlbench.config.overrides import read_changes
from rlbench.config.sweep import Configuration, relaunched
from rlbench.errors import UserError
from rlbench.execution import cluster_job
from rlbench.execution.workers import unfinished
from rlbench.report import console
from rlbench.store import budgets, revision
from rlbench.store.folder import Folder
from rlbench.study import creation, extension, growing
from rlbench.study.outcome import Interrupted, Study
from rlbench.study.runner import StudyRunner, plan, warn
from rlbench.trial import provenance
from rlbench.trial.spec import Trial, by_spec

RESUMABLE = ("budget", "workers", "device", "threads", "checkpoint", "mlflow")


def read_resumable(lines: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes to how a study runs, and those to its budget."""
    for line in (s for s in lines if s.startswith(("algo", "env", "reward", "seed="))):
        raise UserError(
            f"{line}: `rlbench resume` can't change a setting, but it can sweep one. "
            "List the new values together with the present one."
        )
    changes = read_changes([s for s in lines if not is_for_launcher(s)], RESUMABLE, "resume")
    budget = {key: value for key, value in changes.items() if key.startswith("budget")}
    return {key: value for key, value in changes.items() if key not in budget}, budget


def reopen(folder: Folder, lines: Sequence[str]) -> list[Configuration]:
    """A stored study's configurations, with the changes to how it runs that `lines` ask for."""
    changes, _ = read_resumable(lines)
    stored = [revision.stored_configuration(folder, e.number, changes) for e in folder.entries]
    configurations = relaunched(stored, [line for line in lines if is_for_launcher(line)])
    cluster_job.recall(folder)
    folder.upgrade()
    return configurations


def admit(
    folder: Folder, trials: Sequence[Trial], force: bool, may_grow: bool = False
) -> list[Trial]:
    """Returns the trials that are left to train. Nothing changes unless they may join the rest."""
    damage, left = folder.blocks.find_damage(), unfinished(trials, folder)
    if damage or may_grow or left:
        facts = provenance.review(folder, (spec.config for spec, _ in by_spec(trials)), force)
        if facts["code"] and "code" not in folder.manifest:
            warn(["This study has no record of your code, so a change to it would go unnoticed."])
        if any((folder.manifest.get(key) or None) != (new or None) for key, new in facts.items()):
            folder.write_manifest(folder.manifest | facts)
    folder.blocks.mend(damage)
    folder.write_configs()
    folder.tidy()
    if damage:
        console.say(f"Damaged trials, which will be trained again: {sum(damage.values()):,}.")
    return unfinished(trials, folder) if damage else left


def finish(
    folder: Folder,
    lines: Sequence[str],
    tracker: tracking.Tracker | None,
    force: bool = False,
    config_dir: Path | None = None,
) -> Study:
    with folder.lock():
        growing_lines = growth.growing(lines, folder.swept_keys)
        lines = [line for line in lines if line not in growing_lines]
        configurations = reopen(folder, lines)
        runner = StudyRunner.of(folder, tracker, configurations[0].config.mlflow)
        if stopped := budgets.pending(folder):
            cluster_job.recall(stopped)
            stopped.upgrade()
        changes, budget = read_resumable(lines)
        if growing_lines:
            extension.check(folder, budget)
        revision.keep_labels(folder, changes)
        for each in filter(None, (folder.manifest.get(growing.INTENT), growing_lines)):
            _grow(folder, configurations, each, config_dir, force)
            configurations = reopen(folder, lines)
        side = extension.choose(folder, budget)
        if side != folder:
            return _extend(runner, side, lines, force)
        trials = creation.stored_trials(folder, configurations)
        runner.see_through(plan(admit(folder, trials, force)), trials)
        del trials, configurations
        return runner.conclude()


def _grow(
    folder: Folder,
    present: Sequence[Configuration],
    lines: Sequence[str],
    config_dir: Path | None,
    force: bool,
) -> None:
    own = config_dir or folder.manifest.get("config_dir")
    catalogue = Catalogue.of(own if config_dir or (own and Path(own).is_dir()) else None)
    try:
        grown = growing.plan(folder, lines, catalogue, present[0].config)
    except UserError:  # a stopped growth that no longer works mustn't block the study for ever
        if folder.manifest.get(growing.INTENT):
            folder.write_manifest(folder.manifest | {growing.INTENT: None})
        raise
    trials = creation.stored_trials(folder, present)
    provenance.review(folder, (each.config for each in present), force)
    found_in = {"config_dir": str(config_dir.absolute())} if config_dir else {}
    folder.write_manifest(folder.manifest | found_in | {growing.INTENT: list(lines)})
    admit(folder, trials, force, may_grow=True)
    warn(
        [
            note
            for note in grown.facts.get("remarks", ())
            if note not in folder.manifest.get("remarks", ())
        ]
    )
    growing.apply_to_other_budgets(folder, lines, catalogue, present[0].config)
    growing.apply(folder, grown)
    folder.write_results(folder.results())


def _extend(runner: StudyRunner, side: Folder, lines: Sequence[str], force: bool) -> Study:
    """MLflow hears of it only at the end, since it can't take a point back."""
    folder, aside = runner.folder, StudyRunner(side, None, None, runner.mlflow)
    with side.lock():
        configurations = reopen(side, lines)
        trials = creation.stored_trials(side, configurations)
        work = plan(admit(side, trials, force))
        budgets.set_pending(folder, side)
        if work.trials:
            back = (
                f"rlbench resume {shlex.quote(str(folder.path))} {extension.way_back(folder, side)}"
            )
            said = extension.schedule_notes(configurations)
            console.say(" ".join([*said, f"The present results are kept. To go back: {back}"]))
        try:
            aside.see_through(work, trials)
        except Interrupted as stop:
            raise Interrupted(folder.path, stop.signal) from None
    is_adopted = extension.adopt(folder, side)
    budgets.set_pending(folder, None)
    if is_adopted:
        return runner.conclude()
    study = aside.conclude()
    warn(
        [f"The new budget lost trials, so its results are in {side.path}. The study is as it was."]
    )
    return study
