"""Runs the papers' studies, and gathers their claims on one page."""

import contextlib
import shlex
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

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
    try:
        ended = _run(commands, plans, overrides)
    except KeyboardInterrupt as stop:
        words = *names, *map(without_passwords, overrides), *["--quick"] * quick
        again = shlex.join(["rlbench", "reproduce", *words, "--out", str(home)])
        raise Interrupted(home, getattr(stop, "signal", signal.SIGINT), again) from None
    summaries = catalogue.summaries("experiment")
    sections = [
        {"name": path.name, "summary": summaries[path.name], "command": series.command(lines)}
        | ended[path].section
        for path, lines in commands.items()
    ]
    return *_publish(sections, home, quick), [ended[path].study for path in commands]


class _Ended(NamedTuple):
    study: Study
    section: dict[str, Any]
    problems: list[str]


def _run(
    commands: dict[Path, list[str]], plans: dict[str, dict[str, Any]], overrides: Sequence[str]
) -> dict[Path, _Ended]:
    """Another process writes each study's report, and MLflow's logs it, while the next trains."""
    from rlbench.analysis.collection import Collection

    def conclude(trained: runner.StudyRunner) -> _Ended:
        folder, name = trained.folder, trained.folder.path.name
        section = reporters.submit(_report, folder.path, plans[name]["charts"]).result()
        logged = runner.StudyRunner.of(folder, tracker, trained.mlflow)
        cut_short = [f"{name}: {line}" for line in section["advice"] if section["is_cut_short"]]
        with logging:
            problems = [*section["problems"], *cut_short, *logged.log()]
        return _Ended(logged.outcome(Collection([folder])), section, problems)

    count, logging = max(1, loky.cpu_count() // _CORES_A_REPORTER), threading.Lock()
    waiters, reporters = ThreadPoolExecutor(count + 1), process_pool(count)
    ending: dict[Path, Future[_Ended]] = {}
    with tracking.tracker_for(overrides) as tracker, contextlib.ExitStack() as locks:
        try:
            for trained in series.train(commands, locks):
                ending[trained.folder.path] = waiters.submit(conclude, trained)
            wait(ending.values())
        finally:
            ended = [each for each in ending.values() if each.done() and not each.exception()]
            waiters.shutdown(wait=False, cancel_futures=True)
            reporters.shutdown(kill_workers=True)
            runner.warn([line for each in ended for line in each.result().problems])
    return {path: each.result() for path, each in ending.items()}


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


def _publish(sections: list[dict[str, Any]], home: Path, quick: bool) -> tuple[Path, pd.DataFrame]:
    from rlbench.report import reproduction

    table = pd.DataFrame({"study": s["name"], **row} for s in sections for row in s["rows"])
    write_csv(home / "claims.csv", table.drop(columns="measured"))
    write_text(home / "report.html", reproduction.page(sections, quick))
    return home / "report.html", table
