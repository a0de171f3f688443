"""Runs the papers' studies, and gathers their claims on one page."""

import contextlib
import shlex
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import loky
import pandas as pd
import yaml

from rlbench import tracking
from rlbench.config.catalogue import Catalogue
from rlbench.errors import UserError, suggest, without_passwords
from rlbench.execution.workers import process_pool
from rlbench.store.files import write_csv, write_text
from rlbench.store.folder import Folder
from rlbench.study import runner, series
from rlbench.study.outcome import Interrupted, Study

_CORES_A_REPORTER = 4


def reproduce(
    names: Sequence[str], overrides: Sequence[str], quick: bool, out: Path | None
) -> tuple[Path, pd.DataFrame, list[Study]]:
    """A study that `out` already holds is finished rather than run again."""
    catalogue = Catalogue()
    plans = _plans(catalogue, names)
    home = Folder.dated("reproduce").path if out is None else out.absolute()
    commands = {
        home / name: [f"experiment={name}", *(plan["quick"] if quick else []), *overrides]
        for name, plan in plans.items()
    }
    reports: dict[str, Future[dict[str, Any]]] = {}
    studies = []
    # Another process writes each study's report, and MLflow's logs it, while the next ones train.
    with tracking.tracker_for(overrides) as tracker, contextlib.ExitStack() as stack:
        locks, logger = stack.enter_context(contextlib.ExitStack()), ThreadPoolExecutor(1)
        reporters = process_pool(max(1, loky.cpu_count() // _CORES_A_REPORTER))
        stack.callback(logger.shutdown, wait=False, cancel_futures=True)
        stack.callback(reporters.shutdown, kill_workers=True)
        try:
            for each in series.train(commands, locks):
                path = each.folder.path
                reports[path.name] = reporters.submit(_report, path, plans[path.name]["charts"])
                studies.append(logger.submit(_log, each, reports[path.name], tracker))
            problems = [line for study in studies for line in study.result()[1]]
        except Interrupted as stop:
            words = *names, *map(without_passwords, overrides), *["--quick"] * quick
            again = shlex.join(["rlbench", "reproduce", *words, "--out", str(home)])
            raise Interrupted(home, stop.signal, again) from None
    runner.warn(problems)
    summaries = catalogue.summaries("experiment")
    sections = [
        {"name": path.name, "summary": summaries[path.name], "command": series.command(lines)}
        | reports[path.name].result()
        for path, lines in commands.items()
    ]
    return *_publish(sections, home, quick), [study.result()[0] for study in studies]


def _plans(catalogue: Catalogue, names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The `reproduce` section of each experiment that is to run, in order."""
    plans = {
        name: yaml.safe_load(file.read_bytes()).get("reproduce")
        for name, file in catalogue.options("experiment").items()
    }
    plans = dict(sorted(((n, p) for n, p in plans.items() if p), key=lambda item: item[1]["order"]))
    for name in names:
        if name not in plans:
            raise UserError(f"There is no study {name!r}. {suggest(name, plans)}")
    return {n: plans[n] for n in names or [n for n, p in plans.items() if not p["on_request"]]}


def _report(path: Path, captions: dict[str, str]) -> dict[str, Any]:
    from rlbench.report import reproduction

    return reproduction.report(Folder.open(path), captions)


def _log(
    trained: runner.StudyRunner, report: Future[dict[str, Any]], tracker: tracking.Tracker | None
) -> tuple[Study, list[str]]:
    """Also returns what went wrong."""
    from rlbench.analysis.collection import Collection

    problems = report.result()["problems"]
    logged = runner.StudyRunner.of(trained.folder, tracker, trained.mlflow)
    return logged.outcome(Collection([trained.folder])), [*problems, *logged.log()]


def _publish(sections: list[dict[str, Any]], home: Path, quick: bool) -> tuple[Path, pd.DataFrame]:
    from rlbench.report import reproduction

    table = pd.DataFrame({"study": s["name"], **row} for s in sections for row in s["rows"])
    write_csv(home / "claims.csv", table.drop(columns="measured"))
    write_text(home / "report.html", reproduction.page(sections, quick))
    return home / "report.html", table
