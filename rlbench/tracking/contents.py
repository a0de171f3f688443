"""What a study's runs hold: their parameters, curves, scores and description."""

import getpass
import re
from typing import Any

import pandas as pd

from rlbench.analysis import statistics
from rlbench.analysis.curves import mean_curves
from rlbench.analysis.wording import as_markdown, short_key, short_label
from rlbench.config.trees import flatten, show
from rlbench.store.folder import ANSWER, Folder
from rlbench.store.manifest import Entry
from rlbench.store.tables import ALWAYS_SHOWN, RESULT_ORDER

NOTE, OWN_NOTE = "mlflow.note.content", "rlbench.note"
_NUMBERS = (*ALWAYS_SHOWN, *RESULT_ORDER)
_LEFT_OUT = ("claims", "readings", "reproduce", "launcher", "mlflow.note", "mlflow.tags")
_LONGEST_TAG = 5000

Series = dict[str, tuple[Any, Any]]
"""For each metric, its steps and values."""


def kind_of(key: str) -> str:
    return "study" if key == "all" else [*key.split(), "configuration"][1]


def name(entry: Entry) -> str:
    """The dashboard cuts a name short, so the briefest keys go first."""
    return short_label(dict(sorted(entry.swept.items(), key=lambda pair: len(short_key(pair[0])))))


def user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def params(folder: Folder, entry: Entry) -> dict[str, str]:
    config = folder.config(entry.number)
    groups = {group: config[group]["name"] for group in ("env", "algo", "reward")}
    values = groups | dict(flatten(config)) | entry.swept
    return {
        re.sub(r"[^\w .:/-]", "_", key): show(value)[:6000]
        for key, value in values.items()
        if not key.startswith(_LEFT_OUT)
    }


def shared_params(folder: Folder) -> dict[str, str]:
    """Those that no configuration changes."""
    shared, listed = params(folder, folder.entries[0]), folder.manifest["configurations"]
    for key, value in (pair for each in listed for pair in flatten(each["config"])):
        if shared.get(key) != show(value):
            shared.pop(key, None)
            shared.pop(key.removesuffix(".name"), None)
    return {key: value for key, value in shared.items() if key not in folder.swept_keys}


def curves(folder: Folder, results: pd.DataFrame, points: int, with_intervals: bool) -> Series:
    series = {}
    for name, (x, mean, low, high) in mean_curves(
        [(folder, results)], folder.manifest["axis"], points
    ).items():
        series[name] = x, mean
        if with_intervals and name not in ("train/epsilon", "eval/length"):
            series |= {f"{name}_low": (x, low), f"{name}_high": (x, high)}
    return series


def scores(folder: Folder, results: pd.DataFrame) -> Series:
    if (results["status"] == "stopped").any():
        return {}
    end = [results[f"{folder.manifest['axis']}s"].fillna(0).max()]
    if lost := (results["status"] != "finished").sum():
        return {"lost_trials": (end, [lost])}  # a mean over the survivors would flatter
    names = [name for name in results if name in _NUMBERS or name.startswith("eval_")]
    means = {name: results[name].to_numpy(float).mean() for name in names}
    final = statistics.mean_interval(results["eval_return"].to_numpy(float))
    found = {**means, "eval_return_low": final.low, "eval_return_high": final.high}
    return {name: (end, [x]) for name, x in (found | {"eval/reward": final.value}).items()}


def summary(folder: Folder, note: str | None) -> dict[str, str]:
    """Tags for the study's own run."""
    file, report = folder.path / ANSWER, str(folder.path / "report.html")
    verdict = file.read_text(encoding="utf-8").strip() if file.exists() else ""
    pointer = f"The report is report.html, under this run's artifacts and in {folder.path}."
    lines = [as_markdown(line) for line in [pointer, *verdict.splitlines()] if line]
    return {
        "rlbench.verdict": verdict[:_LONGEST_TAG],
        "rlbench.report": report,
        NOTE: "\n\n".join([note or "", *lines]).strip()[:_LONGEST_TAG],
        **({OWN_NOTE: note} if note else {}),
    }
