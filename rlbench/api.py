"""What the commands do, as Python functions."""

import os
import shlex
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlbench import tracking
from rlbench.config.trees import MULTIRUN_FLAGS
from rlbench.errors import UserError, without_passwords
from rlbench.study.outcome import Study

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from rlbench.config.schema import Config
    from rlbench.report.video import Recording
    from rlbench.store.folder import Folder
    from rlbench.study.publishing import Where
    from rlbench.trial.policy import Policy

# The heavy imports wait inside the functions, so that MLflow's process starts before them.

PathLike = str | os.PathLike[str]


def _words(overrides: Sequence[str], with_flags: bool = False) -> list[str]:
    words = shlex.split(overrides) if isinstance(overrides, str) else overrides
    return [word for word in words if with_flags or word not in MULTIRUN_FLAGS]


def train(overrides: Sequence[str] = (), config_dir: PathLike | None = None) -> Study:
    """Runs a study. `overrides` are those of `rlbench train`; commas make a sweep."""
    lines = _words(overrides, with_flags=True)
    with tracking.tracker_for(lines) as tracker:
        from rlbench.config.catalogue import Catalogue
        from rlbench.config.sweep import expand
        from rlbench.study import runner

        catalogue = Catalogue.of(config_dir)
        return runner.start(expand(lines, catalogue), lines, tracker, catalogue.own)


def tune(overrides: Sequence[str] = (), config_dir: PathLike | None = None) -> Study:
    """Searches for good settings, and returns a `Search`. `overrides` are those of `rlbench tune`.

    Given several algorithms or environments, it returns the study of their winners.
    """
    lines, began = _words(overrides), time.monotonic()
    with tracking.tracker_for(lines) as tracker:
        from rlbench.config.catalogue import Catalogue
        from rlbench.config.search import read_request
        from rlbench.study import contest, searching

        catalogue = Catalogue.of(config_dir)
        if contest.is_asked_for(lines):
            return contest.start(lines, catalogue, tracker)
        return searching.start(read_request(lines, catalogue), lines, tracker, began)


def resume(
    folder: PathLike,
    overrides: Sequence[str] = (),
    force: bool = False,
    config_dir: PathLike | None = None,
) -> Study:
    """Finishes a stopped study or search, or grows it; with `force`, though its code changed."""
    lines, began = _words(overrides), time.monotonic()
    with tracking.tracker_for(lines) as tracker:
        from rlbench.store.folder import Folder
        from rlbench.study import resuming

        if (home := Folder(Path(folder).expanduser().absolute())).awaits_searches:
            from rlbench.study import contest

            return contest.finish(home, lines, tracker, force)
        opened, own = Folder.open(folder), None if config_dir is None else Path(config_dir)
        if "search" not in opened.manifest:
            return resuming.finish(opened, lines, tracker, force, own)
        from rlbench.study import searching

        return searching.resume(opened, lines, tracker, began, force)


def log(folder: PathLike, overrides: Sequence[str] = ()) -> str:
    """Logs to MLflow whatever of a study isn't there yet. Returns the store's URI."""
    with tracking.tracker_for(()) as tracker:
        from rlbench.config.overrides import read_changes
        from rlbench.store import revision
        from rlbench.store.folder import Folder
        from rlbench.study.runner import store_uri

        opened = Folder.open(folder)
        changes = read_changes(_words(overrides), ("mlflow",), "log")
        mlflow = revision.stored_configuration(
            opened, 0, changes | {"mlflow.enabled": True}
        ).config.mlflow
        if revision.labels_in(changes):
            with opened.lock():
                revision.keep_labels(opened, changes)
        uri = store_uri(mlflow, opened)
        assert tracker is not None and uri is not None
        tracker.begin(opened.path, uri, mlflow)
        if problem := tracker.finish():
            raise UserError(f"MLflow at {uri}: {problem}")
    return without_passwords(uri)


def _typical_trial(folder: "Folder") -> int:
    """The best configuration's median trial."""
    if folder.trial_count == 1:
        return 0
    from rlbench.analysis.collection import Collection

    found = (ranking.typical_trial for ranking in Collection([folder]).rankings)
    return next((trial for trial in found if trial is not None), 0)


def load(folder: PathLike, trial: int | None = None, network: str | None = None) -> "Policy":
    """A trial's policy; by default, that of the best configuration's median trial.

    If it has your own `algo.network`, name that again.
    """
    from rlbench.store.folder import Folder
    from rlbench.trial.policy import load_policy

    opened = Folder.open(folder)
    trial = _typical_trial(opened) if trial is None else trial
    return load_policy(opened, trial, network)


def _with_its_code(folder: "Folder", trial: int | None) -> tuple[int, "Config", "Policy"]:
    from rlbench.store.revision import stored_configuration
    from rlbench.trial.policy import load_policy, named_by

    trial = _typical_trial(folder) if trial is None else trial
    config = stored_configuration(folder, folder.entry_of(trial).number).config
    return trial, config, load_policy(folder, trial, named_by(config))


def export(folder: PathLike, out: PathLike, trial: int | None = None) -> Path:
    """Writes a policy as .onnx or .csv; by default, the best configuration's median trial's."""
    from rlbench import exporting
    from rlbench.store.folder import Folder

    exporting.write(_with_its_code(Folder.open(folder), trial)[2], path := Path(out).expanduser())
    return path


def save_mdp(file: PathLike, P: Any, R: Any, **others: Any) -> None:
    """Writes a file for `env=mdp`. `P` and `R` may be a SciPy sparse matrix for each action."""
    from rlbench.envs import mdp

    mdp.save(file, P, R, **others)


def evaluate(
    folder: PathLike, overrides: Sequence[str] = (), trial: int | None = None
) -> "pd.DataFrame":
    """Evaluates stored policies on new episodes.

    Overrides may set `eval.*`, `env.*` and `seed`. Commas sweep `env.*` and `eval.epsilon`.
    """
    from rlbench.store.folder import Folder
    from rlbench.study.reevaluation import reevaluate

    return reevaluate(Folder.open(folder), _words(overrides), trial)


def play(
    folder: PathLike,
    out: PathLike | None = None,
    trial: int | None = None,
    seed: int = 0,
    max_steps: int = 2000,
) -> "Recording":
    """Records an episode as a GIF or MP4; by default, of the best configuration's median trial."""
    from rlbench.report import video
    from rlbench.store.folder import Folder

    opened = Folder.open(folder)
    trial, config, policy = _with_its_code(opened, trial)
    path = (
        Path(out) if out is not None else opened.path / "videos" / f"trial_{trial}_seed_{seed}.gif"
    )
    return video.record(config.env, policy, path, seed, max_steps)


def compare(
    folders: Sequence[PathLike] | PathLike,
    out: PathLike | None = None,
    overrides: Sequence[str] = (),
) -> Study:
    """Rebuilds a study's report, or compares several studies in a new folder.

    Overrides may set `eval.metric` and `eval.margin`.
    """
    from rlbench.analysis import search
    from rlbench.analysis.collection import Collection
    from rlbench.report import page
    from rlbench.store.folder import Folder
    from rlbench.study.publishing import read_reranking

    paths = [folders] if isinstance(folders, str | os.PathLike) else folders
    opened = list(dict.fromkeys(Folder.open(path) for path in paths))
    collection = Collection(
        opened if len(opened) == 1 else list(map(search.final_evaluation, opened)),
        read_reranking(_words(overrides)),
    )
    if collection.changes and collection.space:
        raise UserError(
            "A search keeps the score that it searched by. Rank its winner_ folder instead."
        )
    if out is not None:
        home = Folder(Path(out).absolute())
        if [home] != opened and home.is_study:
            raise UserError(f"--out {out} holds another study's report. Choose another folder.")
    else:
        home = opened[0] if len(opened) == 1 else Folder.dated("comparison")
    page.build(collection, home.path)
    return Study(home.path, collection, None)


def plot(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    by: str | Sequence[str] = (),
    where: "Where" = (),
    size: tuple[float, float] | None = None,
    overrides: Sequence[str] = (),
    **options: Any,
) -> "Figure":
    """One figure, which is also written to `out` if that is given: a .pdf, .svg or .png.

    The options are `kind`, `metric`, `top`, `smooth`, `labels`, `title`, `xlabel` and `ylabel`.
    """
    from rlbench.report.figures import Request
    from rlbench.store.folder import Folder
    from rlbench.study import publishing

    request = Request(by=[by] if isinstance(by, str) else list(by), **options)
    selection = publishing.select(Folder.open(folder), where, _words(overrides))
    return publishing.figure(selection, request, size, _path(out))


def table(
    folder: PathLike,
    out: PathLike | None = None,
    *,
    where: "Where" = (),
    top: int | None = None,
    labels: Mapping[str, str] | None = None,
    overrides: Sequence[str] = (),
) -> "pd.DataFrame":
    """The ranking as a paper shows it, which is also written to `out`: a .tex, .md or .csv."""
    from rlbench.store.folder import Folder
    from rlbench.study import publishing

    selection = publishing.select(Folder.open(folder), where, _words(overrides))
    return publishing.table(selection, top, labels or {}, _path(out))


def _path(out: PathLike | None) -> Path | None:
    return None if out is None else Path(out).expanduser()
