"""What the commands do, as Python functions."""

import os
import shlex
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rlbench import tracking
from rlbench.errors import StudyWarning, UserError

if TYPE_CHECKING:
    import pandas as pd

    from rlbench.config.schema import Mlflow
    from rlbench.report.collection import Collection
    from rlbench.report.video import Recording
    from rlbench.study.folder import Folder
    from rlbench.study.policy import Policy
    from rlbench.study.scheduling import Wave

# The heavy imports wait inside the functions, so that MLflow's process starts before them.

PathLike = str | os.PathLike[str]
_RESUMABLE = ("budget", "workers", "device", "threads", "checkpoint", "mlflow")


@dataclass(frozen=True)
class Study:
    """The outcome of one command."""

    folder: Path
    collection: "Collection"
    mlflow_uri: str | None = None

    @property
    def results(self) -> "pd.DataFrame":
        """One row for each trial, as in results.csv."""
        return self.collection.results

    @property
    def ranking(self) -> "pd.DataFrame":
        """One row for each configuration, best first, as in ranking.csv."""
        from rlbench.report.ranking import combined

        return combined(self.collection.rankings)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Study of {len(self.results)} trials in {self.folder}>"


class Interrupted(KeyboardInterrupt):
    """A signal stopped the study, and its trials have been saved."""

    def __init__(self, folder: Path, signal: int) -> None:
        super().__init__(
            "Stopped. To go on from the last checkpoints: rlbench "
            f"resume {shlex.quote(str(folder))}"
        )
        self.folder, self.signal = folder, signal


def train(overrides: Sequence[str] = (), config_dir: PathLike | None = None) -> Study:
    """Runs a study. `overrides` are those of `rlbench train`; commas make a sweep."""
    words = shlex.split(overrides) if isinstance(overrides, str) else overrides
    lines = [word for word in words if word not in ("-m", "--multirun")]
    with tracking.tracker_for(lines) as tracker:
        from rlbench.config.catalogue import Catalogue
        from rlbench.config.sweep import expand
        from rlbench.study import creation, running

        configurations = expand(lines, Catalogue(None if config_dir is None else Path(config_dir)))
        trials = creation.design_trials(configurations)
        mlflow = configurations[0].config.mlflow
        waves, uri = running.plan(trials), _uri(mlflow, None)
        folder = creation.choose_folder(configurations)
        with folder.lock():
            where = {"uri": uri and tracking.without_password(uri), "experiment": mlflow.experiment}
            creation.create(
                folder,
                configurations,
                any(trial.design.device != "cpu" for trial in trials),
                mlflow=where,
                overrides=[line for line in lines if not line.startswith(("out=", "mlflow.uri="))],
            )
            return _run(folder, waves, tracker, uri, mlflow.experiment)


def resume(folder: PathLike, overrides: Sequence[str] = ()) -> Study:
    """Finishes a stopped study, or extends its budget."""
    with tracking.tracker_for(overrides) as tracker:
        from rlbench.config.overrides import read_changes
        from rlbench.study import creation, revision, running
        from rlbench.study.folder import Folder

        opened = Folder.open(folder)
        changes = read_changes(overrides, _RESUMABLE, "resume")
        with opened.lock():
            configurations = [
                revision.stored_configuration(opened, e.number, changes) for e in opened.entries
            ]
            trials = creation.design_trials(configurations)
            mlflow = configurations[0].config.mlflow
            uri = _uri(mlflow, opened.manifest["mlflow"]["uri"])
            opened.make_parts()
            revision.extend_budget(opened, configurations)
            waves = running.plan(running.unfinished(trials, opened))
            return _run(opened, waves, tracker, uri, mlflow.experiment)


def log(folder: PathLike, overrides: Sequence[str] = ()) -> str:
    """Logs to MLflow whatever of a study isn't there yet. Returns the store's URI."""
    with tracking.tracker_for(()) as tracker:
        from rlbench.config.overrides import read_changes
        from rlbench.study import revision
        from rlbench.study.folder import Folder

        opened = Folder.open(folder)
        changes = read_changes(overrides, ("mlflow",), "log")
        mlflow = revision.stored_configuration(
            opened, 0, changes | {"mlflow.enabled": True}
        ).config.mlflow
        uri = _uri(mlflow, opened.manifest["mlflow"]["uri"])
        assert tracker is not None and uri is not None
        tracker.begin(opened.path, uri, mlflow.experiment)
        if problem := tracker.finish():
            raise UserError(f"MLflow at {tracking.without_password(uri)}: {problem}")
    return tracking.without_password(uri)


def load(folder: PathLike, trial: int = 0, network: str | None = None) -> "Policy":
    """The policy that a trial learned. If it has your own `algo.network`, name that again."""
    from rlbench.study.folder import Folder
    from rlbench.study.policy import Policy

    opened = Folder.open(folder)
    opened.entry_of(trial)
    if not opened.file("policies", trial).exists():
        raise UserError(f"Trial {trial} has no policy: it is {opened.result(trial)['status']}.")
    return Policy(opened.file("policies", trial), network)


def evaluate(
    folder: PathLike, overrides: Sequence[str] = (), trial: int | None = None
) -> "pd.DataFrame":
    """Tests stored policies on new episodes. Overrides may set `eval.*`, `env.*` and `seed`."""
    import pandas as pd

    from rlbench.study.folder import Folder
    from rlbench.study.retest import retest

    return pd.DataFrame(retest(Folder.open(folder), overrides, trial))


def play(
    folder: PathLike,
    out: PathLike | None = None,
    trial: int | None = None,
    seed: int = 0,
    max_steps: int = 2000,
) -> "Recording":
    """Records an episode as a GIF or MP4; by default, of the best configuration's median trial."""
    from rlbench.report import video
    from rlbench.report.collection import Collection
    from rlbench.study.folder import Folder
    from rlbench.study.policy import named_by
    from rlbench.study.revision import stored_configuration

    opened = Folder.open(folder)
    if trial is None:
        trial = Collection([opened]).rankings[0].typical_trial or 0
    config = stored_configuration(opened, opened.entry_of(trial).number).config
    policy = load(folder, trial, named_by(config))
    path = (
        Path(out) if out is not None else opened.path / "videos" / f"trial_{trial}_seed_{seed}.gif"
    )
    return video.record(config.env, policy, path, seed, max_steps)


def compare(folders: Sequence[PathLike] | PathLike, out: PathLike | None = None) -> Study:
    """Rebuilds a study's report, or compares several studies in a new folder."""
    from rlbench.report import page
    from rlbench.report.collection import Collection
    from rlbench.study.folder import Folder

    paths = [folders] if isinstance(folders, str | os.PathLike) else folders
    opened = list(dict.fromkeys(Folder.open(path) for path in paths))
    if out is not None:
        home = Folder(Path(out).absolute())
        if [home] != opened and (home.path / "study.json").exists():
            raise UserError(f"--out {out} holds another study's report. Choose another folder.")
    else:
        home = opened[0] if len(opened) == 1 else Folder.dated("comparison")
    collection = Collection(opened)
    page.build(collection, home.path)
    return Study(home.path, collection)


def _uri(mlflow: "Mlflow", stored: str | None) -> str | None:
    """A study stays with the store that it began in, unless the user names another."""
    if not mlflow.enabled:
        return None
    # A stored URI has lost its password, which the environment's may supply.
    from_environment = tracking.without_password(os.environ.get("MLFLOW_TRACKING_URI", ""))
    return tracking.resolve_uri(mlflow.uri or (None if stored == from_environment else stored))


def _run(
    folder: "Folder",
    waves: Sequence["Wave"],
    tracker: tracking.Tracker | None,
    uri: str | None,
    experiment: str,
) -> Study:
    from rlbench import console
    from rlbench.study import running

    if tracker is not None and uri is not None:
        tracker.begin(folder.path, uri, experiment)
    else:
        tracker = None
    console.console(stderr=True).print(
        running.describe(waves) if waves else "Every trial has finished.", soft_wrap=True
    )
    signal = running.run(
        waves, folder, console.progress, tracker.update if tracker else lambda _: None
    )

    from rlbench.report.collection import Collection
    from rlbench.study.folder import write_csv

    collection = Collection([folder])
    write_csv(folder.path / "results.csv", collection.results)
    if signal:
        raise Interrupted(folder.path, signal)

    from rlbench.report import page

    page.build(collection, folder.path)
    problems = collection.problems()
    if tracker and (problem := tracker.finish()):
        later = f"rlbench log {shlex.quote(str(folder.path))}"
        problems.append(
            f"Not logged to MLflow: {problem}. Nothing is lost; to log it later: {later}"
        )
    for problem in problems:
        warnings.warn(problem, StudyWarning, stacklevel=3)
    return Study(folder.path, collection, uri and tracking.without_password(uri))
