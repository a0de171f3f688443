"""Runs the papers' studies, and gathers their claims on one page."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from rlbench import tracking
from rlbench.analysis import claims
from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand
from rlbench.errors import UserError, suggest, without_passwords
from rlbench.report.page import TEMPLATES, embed
from rlbench.store.files import write_csv, write_text
from rlbench.store.folder import Folder
from rlbench.study import runner
from rlbench.study.outcome import Study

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
    summaries, sections, studies = catalogue.summaries("experiment"), [], []
    with tracking.tracker_for(overrides) as tracker:
        for name in names or [name for name, plan in plans.items() if not plan["on_request"]]:
            lines = [f"experiment={name}", *(plans[name]["quick"] if quick else []), *overrides]
            print(f"{name}: {_command(lines)}", flush=True)
            studies.append(_run(lines, home / name, tracker))
            sections.append(
                _section(name, summaries[name], plans[name]["charts"], studies[-1], lines)
            )
    table = pd.DataFrame([row for section in sections for row in section["rows"]])
    write_csv(home / "claims.csv", table.drop(columns="measured"))
    page = TEMPLATES.get_template("reproduction.html").render(
        title="The papers' claims, measured", sections=sections, quick=quick
    )
    write_text(home / "report.html", page)
    return home / "report.html", table, studies


def _command(lines: list[str]) -> str:
    return f"rlbench train {shlex.join(map(without_passwords, lines))}"


def _is_how_to_run(line: str) -> bool:
    return line.lstrip("+").startswith(_HOW_TO_RUN)


def _run(lines: list[str], path: Path, tracker: tracking.Tracker | None) -> Study:
    if not Folder(path).is_study:
        lines = [*lines, f"out={path}"]
        return runner.start(expand(lines, Catalogue()), lines, tracker)

    def settings(words: list[str]) -> list[str]:
        return [without_passwords(word) for word in words if not _is_how_to_run(word)]

    if settings(Folder.open(path).manifest["overrides"]) != settings(lines):
        raise UserError(f"{path} holds this study with other settings. Choose another --out.")
    return runner.finish(Folder.open(path), list(filter(_is_how_to_run, lines)), tracker)


def _section(
    name: str, summary: str, charts: dict[str, str], study: Study, lines: list[str]
) -> dict[str, Any]:
    files = {caption: study.folder / "plots" / f"{stem}.svg" for stem, caption in charts.items()}
    return {
        "name": name,
        "summary": summary,
        "command": _command(lines),
        "problems": study.collection.problems(),
        "rows": [{"study": name, **row} for row in claims.rows(study.collection)],
        "figures": [
            (embed(file.read_text(encoding="utf-8")), caption)
            for caption, file in files.items()
            if file.exists()
        ],
    }
