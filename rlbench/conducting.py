"""Sees a study through: trains it, reports on it, and has it logged."""

import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlbench import console, tracking
from rlbench.config.hydra_settings import is_for_launcher
from rlbench.config.overrides import read_changes
from rlbench.config.schema import Mlflow
from rlbench.config.sweep import MULTIRUN_FLAGS, Configuration, relaunched
from rlbench.errors import StudyWarning, UserError, without_passwords
from rlbench.outcome import Interrupted, Study
from rlbench.study import (
    cluster_job,
    creation,
    effectiveness,
    extension,
    provenance,
    repair,
    revision,
    running,
)
from rlbench.study.cluster import ClusterPlan
from rlbench.study.folder import Folder
from rlbench.study.trial import Trial

_PLACES = ("out=", "mlflow=", "mlflow.uri=")
RESUMABLE = ("budget", "workers", "device", "threads", "checkpoint", "mlflow")


def plan(trials: Sequence[Trial]) -> running.Plan:
    launcher = trials[0].design.config.launcher if trials else None
    return ClusterPlan(trials, launcher) if launcher else running.LocalPlan.here(trials)


def store_uri(mlflow: Mlflow, folder: Folder | None) -> str | None:
    """A study stays with the store that it began in, unless the user names another."""
    if not mlflow.enabled:
        return None
    if mlflow.uri or folder is None or not folder.is_study:
        return tracking.resolve_uri(mlflow.uri)
    return tracking.find_store(folder.manifest["mlflow"], folder.path)


@dataclass
class Conductor:
    """Use it with the folder locked."""

    folder: Folder
    tracker: tracking.Tracker | None
    uri: str | None
    experiment: str

    @classmethod
    def of(cls, folder: Folder, tracker: tracking.Tracker | None, mlflow: Mlflow) -> "Conductor":
        uri = store_uri(mlflow, folder)
        return cls(folder, tracker if uri else None, uri, mlflow.experiment)

    def create(
        self,
        configurations: Sequence[Configuration],
        trials: Sequence[Trial],
        lines: Sequence[str],
        **facts: Any,
    ) -> None:
        kept = [
            s for s in lines if s not in MULTIRUN_FLAGS and not s.lstrip("+").startswith(_PLACES)
        ]
        creation.create(
            self.folder,
            configurations,
            any(trial.design.device != "cpu" for trial in trials),
            mlflow=tracking.describe_store(self.uri, self.folder.path)
            | {"experiment": self.experiment},
            overrides=list(map(without_passwords, kept)),
            **facts,
        )

    def train(self, work: running.Plan, prefix: str = "") -> None:
        if self.tracker and self.uri:
            self.tracker.begin(self.folder.path, self.uri, self.experiment)
        console.say(prefix + (work.describe() if work.trials else "Every trial has finished."))
        announce = self.tracker.update if self.tracker else lambda _: None
        if signal := running.run(work, self.folder, console.progress, announce):
            self.folder.write_results(self.folder.results())
            raise Interrupted(self.folder.path, signal)

    def conclude(self, name_each_problem: bool = True) -> Study:
        from rlbench.report import page
        from rlbench.report.collection import Collection

        collection = Collection([self.folder])
        self.folder.write_results(collection.results)
        page.build(collection, self.folder.path)
        problems = collection.problems() if name_each_problem else []
        if self.tracker and self.uri:
            self.tracker.begin(self.folder.path, self.uri, self.experiment)
            if problem := self.tracker.finish():
                later = f"rlbench log {shlex.quote(str(self.folder.path))}"
                problems.append(
                    f"Not logged to MLflow: {problem}. Nothing is lost; to log it later: {later}"
                )
        warn(problems)
        return Study(self.folder.path, collection, self.uri and without_passwords(self.uri))


def warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, StudyWarning, stacklevel=5)


def prepare(configurations: Sequence[Configuration]) -> tuple[running.Plan, Folder, list[str]]:
    """Everything that can be checked is, before the folder is made. Also returns what to note."""
    trials = creation.design_trials(configurations)
    designs = list({id(trial.design): trial.design for trial in trials}.values())
    for configuration, design in zip(configurations, designs, strict=True):
        effectiveness.check_learns(design, configuration.origins)
    notes = list(dict.fromkeys(note for each in configurations for note in each.notes))
    notes += effectiveness.check(configurations, designs)
    work = plan(trials)
    store_uri(configurations[0].config.mlflow, None)
    folder = creation.choose_folder(configurations)
    warn(notes)
    return work, folder, notes


def start(
    configurations: Sequence[Configuration], lines: Sequence[str], tracker: tracking.Tracker | None
) -> Study:
    work, folder, notes = prepare(configurations)
    with folder.lock():
        conductor = Conductor.of(folder, tracker, configurations[0].config.mlflow)
        conductor.create(configurations, work.trials, lines, remarks=notes)
        conductor.train(work)
        return conductor.conclude()


def _read_resumable(lines: Sequence[str]) -> dict[str, Any]:
    return read_changes([line for line in lines if not is_for_launcher(line)], RESUMABLE, "resume")


def reopen(folder: Folder, lines: Sequence[str]) -> list[Configuration]:
    """A stored study's configurations, with the changes to how it runs that `lines` ask for."""
    changes = {k: v for k, v in _read_resumable(lines).items() if not k.startswith("budget.")}
    stored = [revision.stored_configuration(folder, e.number, changes) for e in folder.entries]
    configurations = relaunched(stored, [line for line in lines if is_for_launcher(line)])
    cluster_job.recall(folder)
    folder.make_parts()
    if count := repair.reopen_damaged(folder):
        console.say(f"{count:,} damaged trial{'s' * (count > 1)} will be trained again.")
    return configurations


def admit(folder: Folder, configurations: Sequence[Configuration], force: bool) -> None:
    """Checks that new trials may join the old, and records how they differ."""
    facts = provenance.review(folder, (each.config for each in configurations), force)
    if any((folder.manifest.get(key) or None) != (value or None) for key, value in facts.items()):
        folder.write_manifest(folder.manifest | facts)


def finish(
    folder: Folder, lines: Sequence[str], tracker: tracking.Tracker | None, force: bool = False
) -> Study:
    with folder.lock():
        configurations = reopen(folder, lines)
        trials = creation.design_trials(configurations)
        conductor = Conductor.of(folder, tracker, configurations[0].config.mlflow)
        budget = {k: v for k, v in _read_resumable(lines).items() if k.startswith("budget.")}
        side = extension.choose(folder, budget)
        if side != folder:
            return _extend(conductor, side, lines, force)
        if pending := running.unfinished(trials, folder):
            admit(folder, configurations, force)
        conductor.train(plan(pending))
        return conductor.conclude()


def _extend(conductor: Conductor, side: Folder, lines: Sequence[str], force: bool) -> Study:
    """MLflow hears of it only at the end, since it can't take a point back."""
    folder, aside = conductor.folder, Conductor(side, None, None, conductor.experiment)
    with side.lock():
        configurations = reopen(side, lines)
        back = f"rlbench resume {shlex.quote(str(folder.path))} {extension.way_back(folder, side)}"
        if pending := running.unfinished(creation.design_trials(configurations), side):
            try:
                admit(side, configurations, force)
            except UserError:
                extension.abandon(folder)
                raise
            said = extension.schedule_notes([each.config for each in configurations])
            console.say(" ".join([*said, f"The present results are kept. To go back: {back}"]))
        try:
            aside.train(plan(pending))
        except Interrupted as stop:
            raise Interrupted(folder.path, stop.signal) from None
    if extension.adopt(folder, side):
        return conductor.conclude()
    study = aside.conclude()
    warn(
        [f"The new budget lost trials, so its results are in {side.path}. The study is as it was."]
    )
    return study
