"""Gives each of several algorithms and environments the same search, and compares the winners.

Each search has a folder of its own. Their final evaluations' trials then become one study.
"""

import itertools
import json
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rlbench import tracking
from rlbench.analysis.search import FinalEvaluation, final_evaluation
from rlbench.config.catalogue import Catalogue
from rlbench.config.overrides import Axis, new_parser, parse, read_axis
from rlbench.config.search import is_for_search, read_request
from rlbench.config.trees import as_cell
from rlbench.errors import UserError, without_passwords
from rlbench.report import console
from rlbench.store import renumbering
from rlbench.store.files import write_text
from rlbench.store.folder import SEARCHES, Folder
from rlbench.store.manifest import entries_of
from rlbench.store.revision import stored_configuration
from rlbench.study import creation, resuming, runner, searching
from rlbench.study.outcome import Interrupted, Study
from rlbench.trial.spec import by_spec

_COMPARED = re.compile(r"\+*(algo|env(\.[\w.]+)?)=")
_FOLDERS = ("out=", "hydra.run.dir=", "hydra.sweep.dir=")


def _axes(lines: Sequence[str]) -> dict[str, Axis]:
    parser = new_parser()
    swept = (s for s in lines if _COMPARED.match(s) and parse(parser, s).is_sweep_override())
    return {line: read_axis(parser, line) for line in swept}


def is_asked_for(lines: Sequence[str]) -> bool:
    return bool(_axes(lines))


def start(lines: Sequence[str], catalogue: Catalogue, tracker: tracking.Tracker | None) -> Study:
    axes, parts = _axes(lines), dict[str, dict[str, Any]]()
    for choice in itertools.product(*(axis.settings for axis in axes.values())):
        texts = dict(zip(axes, (setting.text for setting in choice), strict=True))
        swept = {setting.key: as_cell(setting.value) for setting in choice}
        parts[repr(swept)] = {"swept": swept, "lines": [texts.get(line, line) for line in lines]}
    requests = [read_request(part["lines"], catalogue) for part in parts.values()]
    for request in requests:
        searching.check_space(request.base, request.space)
    home = creation.choose_folder(
        [replace(requests[0].start, name=requests[0].start.name or "searches")]
    )
    seconds = requests[0].limits.seconds
    for number, part in enumerate(parts.values()):
        name = re.sub(r"[^\w.-]+", "_", "_".join(map(str, [number, *part["swept"].values()])))
        own = [line for line in part["lines"] if not line.lstrip("+").startswith(_FOLDERS)]
        part |= {
            "folder": name[:80],
            "lines": own + [f"tune.seconds={(seconds or 0) / len(parts)}"] * bool(seconds),
        }
    plan = {
        "overrides": lines,
        "config_dir": catalogue.own and str(catalogue.own.absolute()),
        "searches": list(parts.values()),
    }
    text = json.dumps(_without_passwords(plan), indent=1)
    write_text(home.path / SEARCHES, text, durable=True)
    return _run(home, plan, [], tracker, force=False)


def _without_passwords(plan: dict[str, Any]) -> dict[str, Any]:
    parts = [
        part | {"lines": list(map(without_passwords, part["lines"]))} for part in plan["searches"]
    ]
    return plan | {"overrides": list(map(without_passwords, plan["overrides"])), "searches": parts}


def finish(
    home: Folder, lines: Sequence[str], tracker: tracking.Tracker | None, force: bool
) -> Study:
    for line in filter(is_for_search, lines):
        raise UserError(f"{line}: searches that are to be compared keep their limits.")
    return _run(home, json.loads((home.path / SEARCHES).read_bytes()), lines, tracker, force)


def _run(
    home: Folder,
    plan: dict[str, Any],
    lines: Sequence[str],
    tracker: tracking.Tracker | None,
    force: bool,
) -> Study:
    finals, said = [], []
    with home.lock():
        for part in plan["searches"]:
            label = " ".join(f"{key}={value}" for key, value in part["swept"].items())
            console.say(f"Searching with {label}.")
            try:
                _search(
                    Folder(home.path / part["folder"]), part["lines"], plan, lines, tracker, force
                )
            except Interrupted as stop:
                raise Interrupted(home.path, stop.signal) from None
            finals.append(final_evaluation(Folder.open(home.path / part["folder"])))
            said.append(
                f"{label} (in {part['folder']}): {[*FinalEvaluation(finals[-1]).sentences()][-1]}"
            )
        _gather(home, finals, plan, said)
        (home.path / SEARCHES).unlink()
    return resuming.finish(home, lines, tracker, force)


def _search(
    folder: Folder,
    own: list[str],
    plan: dict[str, Any],
    lines: Sequence[str],
    tracker: tracking.Tracker | None,
    force: bool,
) -> None:
    if folder.is_study:
        searching.resume(folder, lines, tracker, time.monotonic(), force)
        return
    own = [*own, *lines, f"out={folder.path}"]
    request = read_request(own, Catalogue(plan["config_dir"] and Path(plan["config_dir"])))
    searching.start(request, own, tracker, time.monotonic())


def _gather(home: Folder, finals: Sequence[Folder], plan: dict[str, Any], said: list[str]) -> None:
    """Always the tuned settings: to pick the better of two on these seeds would flatter it."""
    winners = [
        replace(
            stored_configuration(final, 0, {"out": str(home.path)}),
            swept=part["swept"],
            name="searches",
        )
        for final, part in zip(finals, plan["searches"], strict=True)
    ]
    specs = [spec for spec, _ in by_spec(creation.specify_trials(winners))]
    uri = runner.store_uri(winners[0].config.mlflow, finals[0])
    facts = runner.StudyRunner(home, None, uri, winners[0].config.mlflow).facts(plan["overrides"])
    manifest = creation.new_manifest(home, winners, specs, **facts, searches=said)
    home.make_parts()
    for final, entry in zip(finals, entries_of(manifest), strict=True):
        renumbered = np.full(final.trial_count, -1)
        renumbered[final.entries[0].trials] = entry.trials
        renumbering.carry(final, home, renumbered, manifest["axis"])
    home.write_manifest(manifest)
