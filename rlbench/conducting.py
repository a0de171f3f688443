"""Sees a study through: trains it, reports on it, and has it logged."""

import os
import re
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rlbench import console, tracking
from rlbench.config.launcher import is_for_launcher
from rlbench.config.overrides import read_changes
from rlbench.config.schema import Mlflow
from rlbench.config.sweep import Configuration, relaunched
from rlbench.errors import StudyWarning
from rlbench.outcome import Interrupted, Study
from rlbench.study import cluster_job, creation, revision, running
from rlbench.study.cluster import ClusterPlan
from rlbench.study.folder import Folder, write_csv
from rlbench.study.trial import Trial

_PRIVATE = re.compile(r"\+*(out=|mlflow=|mlflow\.uri=)")  # a URI may hold a password
RESUMABLE = ("budget", "workers", "device", "threads", "checkpoint", "mlflow")


def plan(trials: Sequence[Trial]) -> running.Plan:
    launcher = trials[0].design.config.launcher if trials else None
    return ClusterPlan(trials, launcher) if launcher else running.LocalPlan.here(trials)


def store_uri(mlflow: Mlflow, stored: str | None) -> str | None:
    """A study stays with the store that it began in, unless the user names another."""
    if not mlflow.enabled:
        return None
    # A stored URI has lost its password, which the environment's may supply.
    from_environment = tracking.without_password(os.environ.get("MLFLOW_TRACKING_URI", ""))
    return tracking.resolve_uri(mlflow.uri or (None if stored == from_environment else stored))


@dataclass
class Conductor:
    """Use it with the folder locked."""

    folder: Folder
    tracker: tracking.Tracker | None
    uri: str | None
    experiment: str

    @classmethod
    def of(cls, folder: Folder, tracker: tracking.Tracker | None, mlflow: Mlflow) -> "Conductor":
        stored = folder.manifest["mlflow"]["uri"] if folder.is_study else None
        uri = store_uri(mlflow, stored)
        return cls(folder, tracker if uri else None, uri, mlflow.experiment)

    def create(
        self,
        configurations: Sequence[Configuration],
        trials: Sequence[Trial],
        lines: Sequence[str],
        **facts: Any,
    ) -> None:
        creation.create(
            self.folder,
            configurations,
            any(trial.design.device != "cpu" for trial in trials),
            mlflow={"uri": self._public_uri, "experiment": self.experiment},
            overrides=[line for line in lines if not _PRIVATE.match(line)],
            **facts,
        )

    @property
    def _public_uri(self) -> str | None:
        return self.uri and tracking.without_password(self.uri)

    def train(self, work: running.Plan, prefix: str = "") -> None:
        if self.tracker and self.uri:
            self.tracker.begin(self.folder.path, self.uri, self.experiment)
        said = work.describe() if work.trials else "Every trial has finished."
        console.console(stderr=True).print(f"{prefix}{said}", soft_wrap=True)
        announce = self.tracker.update if self.tracker else lambda _: None
        if signal := running.run(work, self.folder, console.progress, announce):
            write_csv(self.folder.path / "results.csv", self.folder.results())
            raise Interrupted(self.folder.path, signal)

    def conclude(self, name_each_problem: bool = True) -> Study:
        from rlbench.report import page
        from rlbench.report.collection import Collection

        collection = Collection([self.folder])
        write_csv(self.folder.path / "results.csv", collection.results)
        page.build(collection, self.folder.path)
        problems = collection.problems() if name_each_problem else []
        if self.tracker and self.uri:
            self.tracker.begin(self.folder.path, self.uri, self.experiment)
            if problem := self.tracker.finish():
                later = f"rlbench log {shlex.quote(str(self.folder.path))}"
                problems.append(
                    f"Not logged to MLflow: {problem}. Nothing is lost; to log it later: {later}"
                )
        for problem in problems:
            warnings.warn(problem, StudyWarning, stacklevel=4)
        return Study(self.folder.path, collection, self._public_uri)


def prepare(configurations: Sequence[Configuration]) -> tuple[running.Plan, Folder]:
    """Everything that can be checked is, before the folder is made."""
    work = plan(creation.design_trials(configurations))
    store_uri(configurations[0].config.mlflow, None)
    return work, creation.choose_folder(configurations)


def start(
    configurations: Sequence[Configuration], lines: Sequence[str], tracker: tracking.Tracker | None
) -> Study:
    work, folder = prepare(configurations)
    with folder.lock():
        conductor = Conductor.of(folder, tracker, configurations[0].config.mlflow)
        conductor.create(configurations, work.trials, lines)
        conductor.train(work)
        return conductor.conclude()


def reopen(folder: Folder, lines: Sequence[str]) -> list[Configuration]:
    """A stored study's configurations, with the changes that resuming allows."""
    changes = read_changes([s for s in lines if not is_for_launcher(s)], RESUMABLE, "resume")
    stored = [revision.stored_configuration(folder, e.number, changes) for e in folder.entries]
    configurations = relaunched(stored, [line for line in lines if is_for_launcher(line)])
    cluster_job.recall(folder)
    folder.make_parts()
    return configurations


def finish(folder: Folder, lines: Sequence[str], tracker: tracking.Tracker | None) -> Study:
    with folder.lock():
        configurations = reopen(folder, lines)
        trials = creation.design_trials(configurations)
        conductor = Conductor.of(folder, tracker, configurations[0].config.mlflow)
        revision.extend_budget(folder, configurations)
        conductor.train(plan(running.unfinished(trials, folder)))
        return conductor.conclude()
