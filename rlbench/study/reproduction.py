"""Runs the papers' studies, and gathers their claims on one page."""

import contextlib
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from rlbench import tracking
from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import Configuration, expand
from rlbench.errors import UserError, suggest, without_passwords
from rlbench.execution import running
from rlbench.report import claims, console, html
from rlbench.store.files import write_csv, write_text
from rlbench.store.folder import Folder
from rlbench.study import creation, resuming, runner
from rlbench.study.outcome import Interrupted, Study
from rlbench.trial.spec import Trial

_HOW_TO_RUN = ("workers=", "device=", "threads=", "checkpoint.", "mlflow.", "mlflow=")


def reproduce(
    names: Sequence[str], overrides: Sequence[str], quick: bool, out: Path | None
) -> tuple[Path, pd.DataFrame, list[Study]]:
    """A study that `out` already holds is finished rather than run again."""
    catalogue = Catalogue()
    plans = {
        name: yaml.safe_load(file.read_bytes()).get("reproduce")
        for name, file in catalogue.options("experiment").items()
    }
    plans = dict(sorted(((n, p) for n, p in plans.items() if p), key=lambda item: item[1]["order"]))
    for name in names:
        if name not in plans:
            raise UserError(f"There is no study {name!r}. {suggest(name, plans)}")
    home = Folder.dated("reproduce").path if out is None else out.absolute()
    commands = {
        name: [f"experiment={name}", *(plans[name]["quick"] if quick else []), *overrides]
        for name in names or [name for name, plan in plans.items() if not plan["on_request"]]
    }
    summaries, sections, studies = catalogue.summaries("experiment"), [], []
    page = html.Page()
    with tracking.tracker_for(overrides) as tracker:
        is_on_gpu = any(line.lstrip("+").startswith("device=cuda") for line in overrides)
        if is_on_gpu and (signal := _train_together(commands, home)):
            words = *names, *map(without_passwords, overrides), *["--quick"] * quick
            again = shlex.join(["rlbench", "reproduce", *words, "--out", str(home)])
            raise Interrupted(home, signal, again)
        for name, lines in commands.items():
            print(f"{name}: {_command(lines)}", flush=True)
            studies.append(_run(lines, home / name, tracker))
            sections.append(
                _section(page, name, summaries[name], plans[name]["charts"], studies[-1], lines)
            )
    table = pd.DataFrame([row for section in sections for row in section["rows"]])
    table = table.drop(columns="figure")
    write_csv(home / "claims.csv", table.drop(columns="measured"))
    text = page.render(
        "reproduction.html", title="The papers' claims, measured", sections=sections, quick=quick
    )
    write_text(home / "report.html", text)
    return home / "report.html", table, studies


def _command(lines: list[str]) -> str:
    return f"rlbench train {shlex.join(map(without_passwords, lines))}"


def _is_how_to_run(line: str) -> bool:
    return line.lstrip("+").startswith(_HOW_TO_RUN)


def _run(lines: list[str], path: Path, tracker: tracking.Tracker | None) -> Study:
    if Folder(path).is_study:
        return resuming.finish(*_begun(lines, path), tracker)
    return runner.start(*_new(lines, path), tracker)


def _new(lines: list[str], path: Path) -> tuple[Sequence[Configuration], list[str]]:
    lines = [*lines, f"out={path}"]
    return expand(lines, Catalogue()), lines


def _begun(lines: list[str], path: Path) -> tuple[Folder, list[str]]:
    """The folder, and the changes to how it runs."""

    def settings(words: list[str]) -> list[str]:
        return [without_passwords(word) for word in words if not _is_how_to_run(word)]

    if settings((folder := Folder.open(path)).manifest["overrides"]) != settings(lines):
        raise UserError(f"{path} holds this study with other settings. Choose another --out.")
    return folder, list(filter(_is_how_to_run, lines))


def _train_together(commands: dict[str, list[str]], home: Path) -> int:
    """One study is too small to fill a GPU. This trains all that loop on one, and leaves the rest.

    Returns the signal that stopped it, or 0.
    """
    with contextlib.ExitStack() as locks:
        studies = [_open(lines, home / name, locks) for name, lines in commands.items()]
        looping = [(folder, [t for t in left if t.spec.loops_on_gpu]) for folder, left in studies]
        if not (looping := [(folder, trials) for folder, trials in looping if trials]):
            return 0
        count = sum(len(trials) for _, trials in looping)
        console.say(f"Training {count:,} trials of {len(looping)} studies together, on the GPU.")
        if signal := running.run_together(looping, console.progress_bar):
            for folder, _ in looping:
                folder.write_results(folder.results())
        return signal


def _open(
    lines: list[str], path: Path, locks: contextlib.ExitStack
) -> tuple[Folder, Sequence[Trial]]:
    """A study's folder, which stays locked, and its unfinished trials."""
    if Folder(path).is_study:
        folder, changes = _begun(lines, path)
        locks.enter_context(folder.lock())
        trials = creation.stored_trials(folder, resuming.reopen(folder, changes))
        return folder, resuming.admit(folder, trials, force=False)
    configurations, lines = _new(lines, path)
    work, folder, notes = runner.prepare(configurations)
    locks.enter_context(folder.lock())
    study = runner.StudyRunner.of(folder, None, configurations[0].config.mlflow)
    study.create(configurations, work.trials, lines, remarks=notes)
    return folder, work.trials


def _section(
    page: html.Page, name: str, summary: str, charts: dict[str, str], study: Study, lines: list[str]
) -> dict[str, Any]:
    plots = sorted((study.folder / "plots").glob("*.svg"))  # their names start with their task's
    return {
        "name": name,
        "summary": summary,
        "command": _command(lines),
        "problems": study.collection.problems(),
        "rows": [
            {"study": name, **found.row, "figure": page.figure(claims.of_claim(found))}
            for found in study.collection.claims
        ],
        "readings": list(map(page.figure, claims.of_readings(study.collection.claims))),
        "figures": [
            (html.embed(file.read_bytes()), caption)
            for stem, caption in charts.items()
            for file in plots
            if f"_{file.stem}".endswith(f"_{stem}")
        ],
    }
