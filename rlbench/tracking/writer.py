"""The process that logs a study's folder to MLflow. Logging again adds only what is new."""

import contextlib
import hashlib
import json
import os
import queue
import re
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag

from rlbench import tracking
from rlbench.config.validation import flatten, show
from rlbench.errors import UserError, without_passwords
from rlbench.report import curves, statistics
from rlbench.study.folder import Entry, Folder, Result, in_words, write_text
from rlbench.tracking import store

_ALL_POINTS = 2000  # shared among the configurations; MLflow takes 0.1 ms for each
_FEWEST_POINTS, _MOST_POINTS = 25, 500
_BATCH = 900
_FOLDER = "rlbench.folder"
_PAUSE_SECONDS = 20  # after a failure during training
_LAST_TRIES, _LAST_SECONDS = 4, 10  # at the end, while the user waits


class Writer:
    def __init__(self, folder: Folder, uri: str, experiment: str) -> None:
        self.folder, self.uri, self.client = folder, uri, store.connect(uri)
        self.experiment = store.experiment_id(self.client, uri, experiment)
        share = 0 if "search" in folder.manifest else _ALL_POINTS // len(folder.entries)
        self.points = min(max(share, _FEWEST_POINTS), _MOST_POINTS)
        self.runs = {run.data.tags["rlbench.configuration"]: run for run in self._own_runs()}
        self.logged = {key: run.data.tags.get("rlbench.logged") for key, run in self.runs.items()}
        self.used = set(self.runs)
        self.is_sweep = len(folder.entries) > 1 or "search" in folder.manifest
        self.client.update_run(self.main_run, "RUNNING")
        self.logged.pop("all" if self.is_sweep else "0", None)

    @property
    def main_run(self) -> str:
        return self._run("all" if self.is_sweep else "0", self.folder.path.name)

    def _own_runs(self) -> list[Run]:
        """A copy shares its study's id, and gets runs of its own. A moved study keeps its runs."""
        by_folder: dict[str, list[Run]] = defaultdict(list)
        for run in self._earlier_runs():
            by_folder[run.data.tags[_FOLDER]].append(run)
        here, trace = str(self.folder.path), self.folder.path / ".mlflow"
        was = trace.read_text(encoding="utf-8") if trace.exists() else here
        own = [path for path in by_folder if Path(path).resolve() == self.folder.path.resolve()]
        former = [was] if was in by_folder else list(by_folder)
        own = own or [path for path in former if not self._belong_to_a_twin(Path(path))]
        runs = by_folder[own[0]] if own else []
        with store.turn(self.uri):
            for run in runs if own[:1] != [here] else ():
                self.client.set_tag(run.info.run_id, _FOLDER, here)
        write_text(trace, here)
        return runs

    def _belong_to_a_twin(self, path: Path) -> bool:
        """The study that logged from there may still be there, or have moved with this one."""
        places = {path, self.folder.path.with_name(path.name)} - {self.folder.path}
        return any(self._has_a_twin_in(Folder(place)) for place in places)

    def _has_a_twin_in(self, other: Folder) -> bool:
        """One that logs to this store. If the store was copied too, it has its own."""
        try:
            stored = other.manifest["mlflow"] if other.is_study else None
        except (OSError, UserError):  # someone else's, perhaps
            return True
        if stored is None or other.manifest["id"] != self.folder.manifest["id"]:
            return False
        ours, theirs = (tracking.find_store(stored, f.path) for f in (self.folder, other))
        return not (ours == self.uri != theirs)

    def _earlier_runs(self) -> Iterator[Run]:
        query = f"tags.`rlbench.study` = '{int(self.folder.manifest['id'], 16):032x}'"
        token = None
        while True:
            page = self.client.search_runs([self.experiment], query, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _run(self, key: str, name: str, **tags: str) -> str:
        if key not in self.runs:
            tags |= {
                "rlbench.study": self.folder.manifest["id"],
                "rlbench.configuration": key,
                _FOLDER: str(self.folder.path),
                "mlflow.source.name": "rlbench",
            }
            marks = {} if key == "all" else self.folder.entries[int(key)].marks
            name = " ".join([name[:180], *(f"({words})" for words in in_words(marks))])
            with store.turn(self.uri):
                self.runs[key] = self.client.create_run(
                    self.experiment, tags=tags, run_name=name[:250]
                )
        return self.runs[key].info.run_id

    def log_live(self, numbers: list[int]) -> None:
        if max(numbers) >= len(self.folder.entries):
            self.folder.forget()
        for number in numbers:
            self.log(self.folder.entries[number], is_live=True)

    def log(self, entry: Entry, is_live: bool) -> str:
        """Brings a configuration's run up to date, and returns its status."""
        key = str(entry.number)
        results = [self.folder.result(trial) for trial in entry.trials]
        statuses = {result["status"] for result in results}
        status = "FINISHED" if statuses == {"finished"} else "FAILED"
        if "stopped" in statuses:
            status = "RUNNING" if is_live else "KILLED"
        digest = hashlib.sha256(repr((status, results)).encode()).hexdigest()[:16]
        if self.logged.get(key) == digest or (
            key not in self.runs and not any(len(r) > 1 for r in results)
        ):
            return status
        self._drop_if_retried(key, digest)
        parent = self.main_run
        run = self._run(key, entry.label, **{"mlflow.parentRunId": parent})
        metrics = self._metrics(entry, results, run if key in self.used else None)
        params = self._params(entry, run if key in self.used else None)
        self.used.add(key)
        with store.turn(self.uri):
            for first in range(0, len(params), 100):
                self.client.log_batch(run, params=params[first : first + 100])
            for first in range(0, len(metrics), _BATCH):
                self.client.log_batch(run, metrics[first : first + _BATCH])
            if status == "RUNNING":
                self.client.update_run(run, status)
            else:
                self.client.set_terminated(run, status)
            self.client.log_batch(run, tags=[RunTag("rlbench.logged", digest)])
        self.logged[key] = digest
        return status

    def _drop_if_retried(self, key: str, digest: str) -> None:
        """A failed run's curves are its surviving seeds', and MLflow can't change a point."""
        run = self.runs.get(key)
        if (
            run
            and run.info.status == "FAILED"
            and run.data.metrics
            and run.data.tags.get("rlbench.logged") != digest
        ):
            self.client.delete_run(self.runs.pop(key).info.run_id)
            self.used.discard(key)

    def _params(self, entry: Entry, earlier: str | None) -> list[Param]:
        """MLflow can't change a parameter, so an extended budget keeps its first value."""
        config = self.folder.config(entry.number)
        for section in ("claims", "reproduce", "launcher"):
            config.pop(section, None)
        groups = {group: config[group]["name"] for group in ("env", "algo", "reward")}
        values = groups | dict(flatten(config)) | entry.swept
        known = self.client.get_run(earlier).data.params if earlier else {}
        named = {
            re.sub(r"[^\w .:/-]", "_", key): show(value)[:6000] for key, value in values.items()
        }
        return [Param(key, value) for key, value in named.items() if key not in known]

    def _metrics(self, entry: Entry, results: list[Result], earlier: str | None) -> list[Metric]:
        axis, now = self.folder.manifest["axis"], int(1000 * time.time())
        series: dict[str, tuple[Any, Any]] = {}
        for name, (x, mean, margin) in curves.summarise(
            [(self.folder, trial) for trial in entry.trials], axis, self.points
        ).items():
            series[name] = x, mean
            if name not in ("train/epsilon", "eval/length"):
                series |= {f"{name}_low": (x, mean - margin), f"{name}_high": (x, mean + margin)}
        statuses = [result["status"] for result in results]
        end = [max(result.get(f"{axis}s", 0) for result in results)]
        if "stopped" not in statuses and (lost := len(results) - statuses.count("finished")):
            series["lost_trials"] = end, [lost]  # a mean over the survivors would flatter
        elif "stopped" not in statuses:
            summary = _summary(results)
            series.setdefault("eval/reward", (end, [summary["eval_return"]]))
            series |= {name: (end, [value]) for name, value in summary.items()}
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

    def finish(self) -> None:
        self.folder.forget()
        statuses = {self.log(entry, is_live=False) for entry in self.folder.entries}
        for name in ("results.csv", "ranking.csv", "report.html", "conf/experiment/tuned.yaml"):
            if (self.folder.path / name).exists():
                self.client.log_artifact(self.main_run, str(self.folder.path / name))
        if "search" in self.folder.manifest and "FINISHED" in statuses:
            statuses.discard("FAILED")  # some candidates are bound to
        worst = next(status for status in ("KILLED", "FAILED", "FINISHED") if status in statuses)
        with store.turn(self.uri):
            self.client.set_terminated(self.main_run, worst)


def _summary(results: list[Result]) -> dict[str, float]:
    names = [name for name, value in results[0].items() if isinstance(value, int | float)]
    summary = {name: float(np.mean([r.get(name, np.nan) for r in results])) for name in names}
    final = statistics.mean_interval(np.array([result["eval_return"] for result in results]))
    return summary | {"eval_return_low": final.low, "eval_return_high": final.high}


class _Session:
    """Logs one study. After a failure, a new writer finds out what is there and goes on."""

    def __init__(self, start: dict[str, str]) -> None:
        self.start, self.is_hopeless = start, False
        self.writer: Writer | None = None
        self.problem: str | None = None
        self.failure = 0.0, 0.0  # when the latest failed attempt began and ended

    def attempt(self, work: Callable[[Writer], None]) -> bool:
        began = time.monotonic()
        try:
            if self.writer is None:
                folder = Folder.open(self.start["folder"])
                self.writer = Writer(folder, self.start["uri"], self.start["experiment"])
            work(self.writer)
            self.problem = None
        except Exception as error:
            self.writer, self.is_hopeless = None, isinstance(error, UserError)
            self.failure = began, time.monotonic()
            self.problem = " ".join(without_passwords(str(error)).split())[:300] or repr(error)
        return self.problem is None

    def run(self, news: Iterator[list[int]]) -> str | None:
        """Returns what went wrong."""
        backlog: set[int] = set()
        next_try = 0.0 if self.attempt(lambda writer: None) else time.monotonic() + _PAUSE_SECONDS
        for numbers in news:
            backlog.update(numbers)
            if time.monotonic() < next_try:
                continue
            if self.attempt(lambda writer: writer.log_live(sorted(backlog))):
                backlog.clear()
            else:
                next_try = time.monotonic() + _PAUSE_SECONDS
        # An attempt that has only just failed may already have kept the user waiting.
        (began, ended), now = self.failure, time.monotonic()
        deadline = (began if self.problem and now - ended < 1 else now) + _LAST_SECONDS
        for tries in range(_LAST_TRIES):
            time.sleep(tries / 2)
            if time.monotonic() > deadline or self.attempt(Writer.finish) or self.is_hopeless:
                break
        return self.problem


def _serve(start: dict[str, str], news: Iterator[list[int]]) -> str | None:
    with FileLock(Path(start["folder"], ".mlflow.lock")):
        return _Session(start).run(news)


def main() -> None:
    """A study is a start message, lists of configurations, and a null. It gets one reply."""
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    replies, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links to its runs

    def listen() -> None:
        """Keeps the pipe empty, so that training never waits to write to it."""
        for line in sys.stdin:
            messages.put(json.loads(line))
        for _ in ("the study in hand", "this process"):
            messages.put(None)

    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(BrokenPipeError):
        for start in iter(messages.get, None):
            print(json.dumps(_serve(start, iter(messages.get, None))), file=replies, flush=True)
    os._exit(0)  # tearing down MLflow's imports takes a while


if __name__ == "__main__":
    main()
