"""The process that logs a study's folder to MLflow. Logging again adds only what is new."""

import contextlib
import hashlib
import itertools
import json
import os
import queue
import re
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag

from rlbench.config.validation import flatten, show
from rlbench.report import curves, statistics
from rlbench.study.folder import Entry, Folder, Result
from rlbench.tracking import store, without_password

_ALL_POINTS = 2000  # shared among the configurations; MLflow takes 0.1 ms for each
_FEWEST_POINTS, _MOST_POINTS = 25, 500
_BATCH = 900


class Writer:
    def __init__(self, folder: Folder, uri: str, experiment: str) -> None:
        self.folder, self.uri, self.client = folder, uri, store.connect(uri)
        self.experiment = store.experiment_id(self.client, uri, experiment)
        share = 0 if "search" in folder.manifest else _ALL_POINTS // len(folder.entries)
        self.points = min(max(share, _FEWEST_POINTS), _MOST_POINTS)
        self.runs = {run.data.tags["rlbench.configuration"]: run for run in self._earlier_runs()}
        self.logged = {key: run.data.tags.get("rlbench.logged") for key, run in self.runs.items()}
        self.used = set(self.runs)
        self.is_sweep = len(folder.entries) > 1 or "search" in folder.manifest
        self.client.update_run(self.main_run, "RUNNING")
        self.logged.pop("all" if self.is_sweep else "0", None)

    @property
    def main_run(self) -> str:
        return self._run("all" if self.is_sweep else "0", self.folder.path.name)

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
                "rlbench.folder": str(self.folder.path),
                "mlflow.source.name": "rlbench",
            }
            if key != "all" and (sees := self.folder.entries[int(key)].marks.get("sees")):
                name = f"{name[:200]} (sees {sees}, not pixels)"
            with store.turn(self.uri):
                self.runs[key] = self.client.create_run(
                    self.experiment, tags=tags, run_name=name[:250]
                )
        return self.runs[key].info.run_id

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
            self.folder, entry, axis, self.points
        ).items():
            series[name] = x, mean
            if name not in ("train/epsilon", "eval/length"):
                series |= {f"{name}_low": (x, mean - margin), f"{name}_high": (x, mean + margin)}
        finished = [result for result in results if result["status"] == "finished"]
        if finished and all(result["status"] != "stopped" for result in results):
            end = [max(result[f"{axis}s"] for result in finished)]
            summary = _summary(finished)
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


def _serve(start: dict[str, str], news: Iterator[list[int]]) -> str | None:
    """Logs one study, and returns what went wrong."""
    try:
        folder = Folder.open(start["folder"])
        with FileLock(Path(start["folder"], ".mlflow.lock")):
            writer = Writer(folder, start["uri"], start["experiment"])
            for number in itertools.chain.from_iterable(news):
                if number >= len(folder.entries):
                    folder.forget()
                writer.log(folder.entries[number], is_live=True)
            writer.finish()
    except Exception as error:
        deque(news, maxlen=0)
        cause = str(error).replace(start["uri"], without_password(start["uri"]))
        return " ".join(cause.split())[:300] or repr(error)
    return None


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
