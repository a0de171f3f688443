"""Logs a study's folder to MLflow. Logging again adds only what is new."""

import hashlib
import itertools
import re
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from mlflow.entities import Metric, Param, RunTag

from rlbench.store.folder import Folder
from rlbench.store.manifest import Entry, in_words
from rlbench.tracking import contents, ownership, store
from rlbench.tracking.contents import NOTE, OWN_NOTE, Series

_ALL_POINTS = 2000  # shared among the configurations; MLflow takes 0.1 ms for each
_FEWEST_POINTS = 25
_MOST_RUNS = 1000  # a larger sweep gets runs for its best configurations, at its end
_STAMP = "rlbench.logged"
_EDITION = "rlbench.edition"
_NOTE_HASH = "rlbench.description"


class Writer:
    def __init__(self, folder: Folder, uri: str, settings: Mapping[str, Any]) -> None:
        """`settings` is the config's `mlflow` section."""
        self.settings = settings
        self.folder, self.uri, self.client = folder, uri, store.connect(uri)
        self.experiment = store.experiment_id(self.client, uri, settings["experiment"])
        share = 0 if "search" in folder.manifest else _ALL_POINTS // len(folder.entries)
        self.points = max(share, _FEWEST_POINTS)
        earlier = ownership.claim_runs(self.client, self.experiment, uri, folder)
        self.runs = {run.data.tags["rlbench.configuration"]: run for run in earlier}
        self.previews: dict[str, pd.DataFrame] = {}
        self.used = set(self.runs)
        self.annotations = self._drop_outgrown()
        self.logged = {
            key: (run.info.status, run.data.tags.get(_STAMP)) for key, run in self.runs.items()
        }
        self.is_sweep = len(folder.entries) > 1 or "search" in folder.manifest
        self.client.update_run(self.main_run, "RUNNING")
        self.logged.pop("all" if self.is_sweep else "0", None)

    @property
    def main_run(self) -> str:
        return self._run(
            "all" if self.is_sweep else "0", self.settings.get("name") or self.folder.path.name
        )

    def _edition(self, key: str) -> str:
        """It changes when a study grows, or seeds=auto adds to a configuration."""
        growths, number = self.folder.manifest.get("growths", 0), key.split()[0]
        is_staged = self.folder.manifest["config"]["seeds"] == "auto" and number != "all"
        is_listed = is_staged and int(number) < len(self.folder.entries)
        return f"{growths}.{len(self.folder.entries[int(number)].seeds) if is_listed else 0}"

    def _drop_outgrown(self) -> dict[str, dict[str, str]]:
        """MLflow can't change a point. Returns the tags and notes that users added, by run."""
        annotations = {}
        for key, run in list(self.runs.items()):
            if run.data.tags.get(_EDITION, "0.0") != self._edition(key):
                tags = run.data.tags.items()
                own = {
                    k: v
                    for k, v in tags
                    if not re.match(r"rlbench\.(?!description|note)|mlflow\.(?!note)", k)
                }
                annotations[run.info.run_name] = own
                self._drop(key)
        return annotations

    def _run(self, key: str, name: str, **tags: str) -> str:
        """`key` is `all`, or a configuration's number, perhaps with `preview` or `seed N`."""
        if key not in self.runs:
            tags |= {
                "rlbench.study": self.folder.manifest["id"],
                "rlbench.configuration": key,
                ownership.FOLDER: str(self.folder.path),
                _EDITION: self._edition(key),
                "rlbench.kind": contents.kind_of(key),
                "mlflow.source.name": "rlbench",
                "mlflow.user": contents.user(),
                **self.settings.get("tags", {}),
            }
            marks = {} if key == "all" else self.folder.entries[int(key.split()[0])].marks
            name = " ".join([name[:180], *(f"({words})" for words in in_words(marks))])
            with store.turn(self.uri):
                self.runs[key] = self.client.create_run(
                    self.experiment, tags=self.annotations.get(name, {}) | tags, run_name=name[:250]
                )
        return self.runs[key].info.run_id

    def log_live(self, numbers: list[int]) -> None:
        if max(numbers) >= len(self.folder.entries):
            self.folder.forget()
        for number in numbers if len(self.folder.entries) <= _MOST_RUNS else ():
            entry = self.folder.entries[number]
            results = self.folder.results(entry.trials)
            self.log(entry, results, is_live=True)
            if len(results) > 1:
                self._preview(entry, results)

    def log(self, entry: Entry, results: pd.DataFrame, is_live: bool) -> None:
        """Brings a configuration's run up to date."""
        key, status = str(entry.number), _status(results, is_live)
        stamp, has_news = _stamp(results, status), _has_begun(results).any()
        stamp += "+intervals" * self.settings.get("intervals", False)
        if self.logged.get(key) == (status, stamp) or not (key in self.runs or has_news):
            return
        self._drop_if_retried(key, stamp)
        run = self._run(key, contents.name(entry), **{"mlflow.parentRunId": self.main_run})
        self._send(
            key,
            contents.params(self.folder, entry),
            contents.scores(self.folder, results) | self._series(results),
            stamp,
        )
        with store.turn(self.uri):
            if status == "RUNNING":
                self.client.update_run(run, status)
            else:
                self.client.set_terminated(run, status)
        self.logged[key] = status, stamp

    def _preview(self, entry: Entry, results: pd.DataFrame) -> None:
        """MLflow can't change a point, so a mean over only the first seeds has a run of its own.

        That run is replaced whenever twice as many seeds have finished, and deleted at the end.
        """
        key, is_finished = f"{entry.number} preview", results["status"] == "finished"
        if _status(results, is_live=True) != "RUNNING":
            self._drop(key)
        elif not _has_begun(results).all():
            shown = self.previews.get(key)
            if shown is None or is_finished.sum() > 2 * (shown["status"] == "finished").sum():
                self._drop(key)
                shown = results[is_finished if is_finished.any() else _has_begun(results)]
            if len(shown):
                self.previews[key] = shown
                share = f"{len(shown):,} of {len(results):,} seeds"
                name = f"{contents.name(entry)} preview, {share}".strip()
                self._run(key, name, **{"mlflow.parentRunId": self.main_run})
                self._send(
                    key, contents.params(self.folder, entry), self._series(results.loc[shown.index])
                )

    def _send(self, key: str, params: dict[str, str], series: Series, stamp: str = "") -> None:
        """The stamp goes last, and says which results the run now shows."""
        run = self.runs[key].info.run_id
        earlier = run if key in self.used else None
        metrics, new_params = self._new_points(series, earlier), self._new_params(params, earlier)
        self.used.add(key)
        with store.turn(self.uri):
            pieces = _cut(metrics, 899) or [[]], _cut(new_params, 100)
            *first, last = itertools.zip_longest(*pieces, fillvalue=())
            for some in first:
                self.client.log_batch(run, *some)
            self.client.log_batch(run, *last, [RunTag(_STAMP, stamp)])

    def _drop(self, key: str) -> None:
        if key in self.runs:
            with store.turn(self.uri):
                self.client.delete_run(self.runs.pop(key).info.run_id)
            self.used.discard(key)
            self.previews.pop(key, None)

    def _drop_if_retried(self, key: str, digest: str) -> None:
        """A failed run's curves are its surviving seeds', and MLflow can't change a point."""
        run = self.runs.get(key)
        if (
            run
            and run.info.status == "FAILED"
            and run.data.metrics
            and run.data.tags.get(_STAMP) != digest
        ):
            self._drop(key)

    def _new_params(self, params: dict[str, str], earlier: str | None) -> list[Param]:
        """MLflow can't change a parameter, so an extended budget keeps its first value."""
        known = self.client.get_run(earlier).data.params if earlier else {}
        return [Param(key, value) for key, value in params.items() if key not in known]

    def _series(self, results: pd.DataFrame) -> Series:
        return contents.curves(
            self.folder, results, self.points, self.settings.get("intervals", False)
        )

    def _new_points(self, series: Series, earlier: str | None) -> list[Metric]:
        now = int(1000 * time.time())
        metrics = []
        for name, (steps, values) in series.items():
            history = self.client.get_metric_history(earlier, name) if earlier else []
            last = max((point.step for point in history), default=-1)
            metrics += [
                Metric(name, float(value), now, int(step))
                for step, value in zip(steps, values, strict=True)
                if step > last and np.isfinite(value)
            ]
        return metrics

    def _log_seed(self, entry: Entry, row: pd.DataFrame) -> None:
        seed, status = int(row["seed"].iat[0]), _status(row, is_live=False)
        key, stamp = f"{entry.number} seed {seed}", _stamp(row, status)
        if status == "KILLED" or self.logged.get(key) == (status, stamp):
            return
        name = f"{contents.name(entry)} seed {seed}".strip()
        run = self._run(
            key, name, **{"mlflow.parentRunId": self.runs[str(entry.number)].info.run_id}
        )
        params = contents.params(self.folder, entry) | {"seed": str(seed), "seeds": "1"}
        self._send(key, params, contents.scores(self.folder, row) | self._series(row), stamp)
        with store.turn(self.uri):
            self.client.set_terminated(run, status)

    def _sum_up(self) -> None:
        """The study's own run says what it found. A description that a user has edited stays."""
        run, wanted = self.main_run, self.settings.get("tags", {})
        if self.is_sweep:
            self._send("all", contents.shared_params(self.folder), {})
        tags = contents.summary(self.folder, self.settings.get("note"))
        old = self.client.get_run(run).data.tags
        if (
            NOTE in old
            and old.get(_NOTE_HASH) != _hash(old[NOTE])
            and old.get(OWN_NOTE) == tags.get(OWN_NOTE)
        ):
            del tags[NOTE]
        else:
            tags[_NOTE_HASH] = _hash(tags[NOTE])
        tags |= {"mlflow.runName": name} if (name := self.settings.get("name")) else {}
        with store.turn(self.uri):
            self.client.log_batch(run, tags=[RunTag(*pair) for pair in tags.items()])
            for each in self.runs.values():  # they may have been logged before these were given
                if new := wanted.items() - each.data.tags.items():
                    self.client.log_batch(each.info.run_id, tags=[RunTag(*pair) for pair in new])

    def finish(self) -> None:
        self.folder.forget()
        results, entries = self.folder.results(), self.folder.entries
        if len(entries) > _MOST_RUNS:
            entries = [entries[number] for number in self.folder.leaders(_MOST_RUNS)]
        for entry in entries:
            self.log(entry, results.iloc[entry.trials], is_live=False)
        for key in [key for key in self.runs if key.endswith("preview")]:
            self._drop(key)
        if self.settings.get("per_seed"):
            trials = ((entry, trial) for entry in entries for trial in entry.trials.tolist())
            for entry, trial in itertools.islice(trials, _MOST_RUNS):
                self._log_seed(entry, results.iloc[[trial]])
        self._sum_up()
        for file in self.folder.artifacts:
            self.client.log_artifact(self.main_run, str(file))
        status = _status(results, is_live=False)
        is_whole = (results["status"] == "finished").groupby(results["configuration"]).all()
        if "search" in self.folder.manifest and status == "FAILED" and is_whole.any():
            status = "FINISHED"  # some candidates are bound to fail
        with store.turn(self.uri):
            self.client.set_terminated(self.main_run, status)


def _cut(items: list[Any], most: int) -> list[list[Any]]:
    """One request to MLflow takes 1,000 items, of which 100 may be parameters."""
    return [items[first : first + most] for first in range(0, len(items), most)]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _stamp(results: pd.DataFrame, status: str) -> str:
    facts = results[["steps", "train_seconds", "eval_return"]].to_numpy(float, na_value=-1)
    states = repr((status, list(results["status"]))).encode()
    return hashlib.sha256(states + facts.tobytes()).hexdigest()[:16]


def _status(results: pd.DataFrame, is_live: bool) -> str:
    if (results["status"] == "stopped").any():
        return "RUNNING" if is_live else "KILLED"
    return "FINISHED" if (results["status"] == "finished").all() else "FAILED"


def _has_begun(results: pd.DataFrame) -> pd.Series:
    return results["steps"].notna() | (results["status"] != "stopped")
