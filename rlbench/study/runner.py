"""Sees a study through: trains it, reports on it, and has it logged."""

import contextlib
import importlib
import shlex
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import loky

from rlbench import tracking
from rlbench.config import growth
from rlbench.config.catalogue import Catalogue
from rlbench.config.hydra_settings import is_for_launcher
from rlbench.config.overrides import names_a_file, read_changes
from rlbench.config.schema import Mlflow
from rlbench.config.sweep import Configuration, relaunched
from rlbench.config.trees import MULTIRUN_FLAGS
from rlbench.errors import StudyWarning, UserError, without_passwords
from rlbench.execution import cluster_job, running
from rlbench.execution.cluster import ClusterPlan
from rlbench.execution.workers import unfinished
from rlbench.report import console
from rlbench.store import budgets, revision
from rlbench.store.folder import Folder
from rlbench.study import creation, effectiveness, extension, growing
from rlbench.study.outcome import Interrupted, Study
from rlbench.trial import provenance
from rlbench.trial.spec import Trial, by_spec

_PLACES = ("out=", "mlflow=", "mlflow.uri=")
RESUMABLE = ("budget", "workers", "device", "threads", "checkpoint", "mlflow")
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

    def see_through(self, work: running.Plan, trials: Sequence[Trial]) -> None:
        """Trains the work, and any further stages. `trials` are all of the study's."""
        if trials[0].spec.config.seeds != "auto":
            return self.train(work)
        from rlbench.study.staging import stages

        # More seeds change a mean, and MLflow can't change a point, so it hears only now and then.
        unheard, logged = replace(self, tracker=None), time.monotonic()
        unheard.train(work)
        for stage, words in stages(self.folder, trials, self.began):
            if time.monotonic() - logged > _SECONDS_BETWEEN_LOGS:
                self._log()
                logged = time.monotonic()
            unheard.train(plan(stage), words)
        return None

    def _log(self) -> str | None:
        """Returns what went wrong."""
        if not (self.tracker and self.uri):
            return None
        self.tracker.begin(self.folder.path, self.uri, self.mlflow)
        return self.tracker.finish()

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
        if problem := self._log():
            later = f"rlbench log {shlex.quote(str(self.folder.path))}"
            problems.append(
                f"Not logged to MLflow: {problem}. Nothing is lost; to log it later: {later}"
            )
        warn(problems)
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


def _read_resumable(lines: Sequence[str]) -> tuple[dict[str, Any], dict[str, Any]]:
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
    changes, _ = _read_resumable(lines)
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
        extension.check(folder, _read_resumable(lines)[1] if growing_lines else {})
        revision.keep_labels(folder, _read_resumable(lines)[0])
        for each in filter(None, (folder.manifest.get(growing.INTENT), growing_lines)):
            _grow(folder, configurations, each, config_dir, force)
            configurations = reopen(folder, lines)
        side = extension.choose(folder, _read_resumable(lines)[1])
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
