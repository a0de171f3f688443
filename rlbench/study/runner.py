"""Sees a study through: trains it, reports on it, and has it logged."""

import contextlib
import importlib
import shlex
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import loky

from rlbench import tracking
from rlbench.config.overrides import names_a_file
from rlbench.config.schema import Mlflow
from rlbench.config.sweep import Configuration
from rlbench.config.trees import MULTIRUN_FLAGS
from rlbench.errors import StudyWarning, without_passwords
from rlbench.execution import running
from rlbench.execution.cluster import ClusterPlan
from rlbench.report import console
from rlbench.store.folder import Folder
from rlbench.study import creation, effectiveness
from rlbench.study.outcome import Interrupted, Study
from rlbench.trial.spec import Trial, by_spec

if TYPE_CHECKING:
    from rlbench.analysis.collection import Collection

_PLACES = ("out=", "mlflow=", "mlflow.uri=")
_SECONDS_BETWEEN_LOGS = 60  # with seeds=auto


def plan(trials: Sequence[Trial]) -> running.Plan:
    launcher = trials[0].spec.config.launcher if trials else None
    return ClusterPlan(trials, launcher) if launcher else running.LocalPlan.here(trials)


def store_uri(mlflow: Mlflow, folder: Folder | None) -> str | None:
    """A study stays with the store that it began in, unless the user names another."""
    if not mlflow.enabled:
        return None
    if mlflow.uri or folder is None or not folder.is_study:
        return tracking.resolve_uri(mlflow.uri)
    return tracking.find_store(folder.manifest["mlflow"], folder.path)


@dataclass
class StudyRunner:
    """Use it with the folder locked."""

    folder: Folder
    tracker: tracking.Tracker | None
    uri: str | None
    mlflow: Mlflow
    began: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, folder: Folder, tracker: tracking.Tracker | None, mlflow: Mlflow) -> "StudyRunner":
        uri = store_uri(mlflow, folder)
        return cls(folder, tracker if uri else None, uri, mlflow)

    def create(
        self,
        configurations: Sequence[Configuration],
        trials: Sequence[Trial],
        lines: Sequence[str],
        **facts: Any,
    ) -> None:
        specs = [spec for spec, _ in by_spec(trials)]
        creation.create(self.folder, configurations, specs, **self.facts(lines), **facts)

    def facts(self, lines: Sequence[str]) -> dict[str, Any]:
        """What a new study's manifest says of its command."""
        kept = [
            s for s in lines if s not in MULTIRUN_FLAGS and not s.lstrip("+").startswith(_PLACES)
        ]
        store = tracking.describe_store(self.uri, self.folder.path)
        return {
            "mlflow": store | {"experiment": self.mlflow.experiment},
            "overrides": [without_passwords(_from_anywhere(line)) for line in kept],
        }

    def see_through(
        self,
        work: running.Plan,
        trials: Sequence[Trial],
        lacking: Callable[[list[Trial]], list[Trial]] = list,
    ) -> None:
        """Trains the work, and any further stages. `trials` are all of the study's."""
        if trials[0].spec.config.seeds != "auto":
            return self.train(work)
        from rlbench.study.staging import stages

        # More seeds change a mean, and MLflow can't change a point, so it hears only now and then.
        unheard, logged = replace(self, tracker=None), time.monotonic()
        unheard.train(work)
        for stage, words in stages(self.folder, trials, self.began, lacking):
            if time.monotonic() - logged > _SECONDS_BETWEEN_LOGS:
                self.log()
                logged = time.monotonic()
            unheard.train(plan(stage), words)
        return None

    def log(self) -> list[str]:
        """Brings MLflow up to date, and returns what went wrong."""
        if not (self.tracker and self.uri):
            return []
        self.tracker.begin(self.folder.path, self.uri, self.mlflow)
        if not (problem := self.tracker.finish()):
            return []
        later = f"rlbench log {shlex.quote(str(self.folder.path))}"
        return [f"Not logged to MLflow: {problem}. Nothing is lost; to log it later: {later}"]

    def train(self, work: running.Plan, prefix: str = "") -> None:
        if self.tracker and self.uri:
            self.tracker.begin(self.folder.path, self.uri, self.mlflow)
        console.say(prefix + (work.describe() if work.trials else "Every trial has finished."))
        announce = self.tracker.update if self.tracker else lambda _: None
        with _importing_the_report():
            signal = running.run(work, self.folder, console.progress_bar, announce)
        if signal:
            self.folder.write_results(self.folder.results())
            raise Interrupted(self.folder.path, signal)
        self.folder.tidy()

    def conclude(self, name_each_problem: bool = True) -> Study:
        from rlbench.analysis.collection import Collection
        from rlbench.report import page

        collection = Collection([self.folder])
        self.folder.write_results(collection.results)
        page.build(collection, self.folder.path)
        problems = collection.problems() if name_each_problem else []
        warn(problems + self.log())
        return self.outcome(collection)

    def outcome(self, collection: "Collection") -> Study:
        return Study(self.folder.path, collection, self.uri and without_passwords(self.uri))


def _from_anywhere(line: str) -> str:
    """A study may grow from another folder, and must then find its experiment."""
    key, _, value = line.lstrip("+").partition("=")
    is_file = names_a_file(key, value) and Path(value).expanduser().is_file()
    return f"{key}={Path(value).expanduser().absolute()}" if is_file else line


@contextlib.contextmanager
def _importing_the_report() -> Iterator[None]:
    """That takes a second, which another core can spend while a study trains or compiles."""
    modules = ("rlbench.report.page", "scipy.special") if loky.cpu_count() > 1 else ()
    timer = threading.Timer(1, lambda: list(map(importlib.import_module, modules)))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def warn(messages: Sequence[str]) -> None:
    for message in messages:
        warnings.warn(message, StudyWarning, stacklevel=5)


def prepare(configurations: Sequence[Configuration]) -> tuple[running.Plan, Folder, list[str]]:
    """Everything that can be checked is, before the folder is made. Also returns what to note."""
    trials = creation.specify_trials(configurations)
    notes = effectiveness.review(configurations, trials)
    work = plan(trials)
    store_uri(configurations[0].config.mlflow, None)
    folder = creation.choose_folder(configurations)
    warn(notes)
    return work, folder, notes


def start(
    configurations: Sequence[Configuration],
    lines: Sequence[str],
    tracker: tracking.Tracker | None,
    config_dir: Path | None = None,
) -> Study:
    work, folder, notes = prepare(configurations)
    with folder.lock():
        runner = StudyRunner.of(folder, tracker, configurations[0].config.mlflow)
        runner.create(
            configurations,
            work.trials,
            lines,
            remarks=notes,
            config_dir=config_dir and str(config_dir.absolute()),
        )
        runner.see_through(work, work.trials)
        del work, configurations  # a large sweep's report can use their memory
        return runner.conclude()
