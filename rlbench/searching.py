"""A hyperparameter search: a study that grows a batch at a time, then its winner's fresh test."""

import dataclasses
import itertools
import time
from collections.abc import Sequence
from typing import Any

import loky
import yaml

from rlbench import conducting, tracking
from rlbench.conducting import Conductor
from rlbench.config import schema
from rlbench.config.catalogue import Catalogue
from rlbench.config.overrides import read_changes
from rlbench.config.search import Dimension, Request, extremes, is_for_search, read_limits
from rlbench.config.sweep import Configuration
from rlbench.config.validation import as_cell, changed, flatten, validate
from rlbench.errors import UserError
from rlbench.outcome import Interrupted, Search, Study
from rlbench.report.collection import Collection
from rlbench.report.ranking import rank
from rlbench.report.search import TUNED, winner_folder
from rlbench.study import creation, running
from rlbench.study.design import design
from rlbench.study.folder import Folder, write_text
from rlbench.study.proposing import Point, proposals, values_at
from rlbench.study.revision import stored_configuration

_CANDIDATES = 48
_ENDS = ("tune.candidates", "tune.seconds")
_SMALLEST_BATCH, _GPU_BATCH = 8, 32
_ASKS_FOR_EACH = 25  # repeats and impossible combinations are asked again
_REPORT_SECONDS = 10


def start(
    request: Request, lines: Sequence[str], tracker: tracking.Tracker | None, began: float
) -> Search:
    base, space, limits = request
    for key, dimension in space.items():
        for value in extremes(dimension):
            design(_candidate(base, {key: value}).config)
    values = dict(flatten(base.config.model_dump(mode="json")))
    limits = limits.model_copy(update={"batch": limits.batch or _batch_size(base)})
    points, batch = _propose(base, space, [], [], _wanted(limits, 0))
    work, folder = conducting.prepare(batch)
    with folder.lock():
        conductor = Conductor.of(folder, tracker, base.config.mlflow)
        record = {
            "space": space,
            "limits": limits.model_dump(),
            "start": {key: values[key] for key in space},
            "points": points,
            "seconds": 0.0,
        }
        conductor.create(batch, work.trials, lines, search=record)
        return _search(conductor, batch, [], began)


def resume(
    folder: Folder, lines: Sequence[str], tracker: tracking.Tracker | None, began: float
) -> Search:
    if budgets := [line for line in lines if line.startswith("budget.")]:
        raise UserError(f"{budgets[0]}: a search keeps its budget. Raise tune.candidates instead.")
    own = [line for line in lines if is_for_search(line)]
    rest = [line for line in lines if line not in own]
    changes = read_changes(own, ["tune"], "resume")
    if "tune.final_seeds" in changes:
        raise UserError("A search keeps its tune.final_seeds. For more, train experiment=tuned.")
    if changes.keys() & _ENDS:  # the limit that ended the search would end it again
        changes = dict.fromkeys(_ENDS) | changes
    with folder.lock():
        limits = read_limits(changes, _record(folder)["limits"])
        configurations = conducting.reopen(folder, rest)
        creation.extend(folder, [], search=_record(folder) | {"limits": limits.model_dump()})
        conductor = Conductor.of(folder, tracker, configurations[0].config.mlflow)
        return _search(conductor, configurations, rest, began - _record(folder)["seconds"])


def _record(folder: Folder) -> dict[str, Any]:
    return folder.manifest["search"]


def _search(
    conductor: Conductor, tried: list[Configuration], changes: Sequence[str], began: float
) -> Search:
    folder, base, first = conductor.folder, tried[0], 0
    limits, space = schema.Tune(**_record(folder)["limits"]), _record(folder)["space"]
    while True:
        trials = creation.design_trials(tried[first:], folder.entries[first].first_trial)
        pending = running.unfinished(trials, folder)
        lap = time.monotonic()
        conductor.train(conducting.plan(pending), f"Candidates up to {len(tried)}. ")
        pace = (time.monotonic() - lap) / max(1, len(pending))

        metric = base.config.eval.metric
        table = rank(folder.results(), list(space), metric)[0].table.sort_values("configuration")
        if not table["seeds"].any():
            raise UserError(f"No candidate finished. {Collection([folder]).problems()[0]}")
        count, spent = _wanted(limits, len(tried)), time.monotonic() - began
        to_come = pace * (count * len(base.seeds) + 2 * limits.final_seeds) + _REPORT_SECONDS
        if limits.seconds and spent + 1.25 * to_come > limits.seconds:
            count = 0
        known = _record(folder)["points"]
        points, batch = _propose(base, space, known, table["rank"].tolist(), count)
        creation.extend(
            folder, batch, search=_record(folder) | {"points": known + points, "seconds": spent}
        )
        if not batch:
            break
        first, tried = len(tried), tried + batch

    best = int(table.sort_values("rank")["configuration"].iat[0])
    _write_experiment(folder, best)
    winner = _measure_afresh(conductor, tried[best], best, limits, changes)
    study = conductor.conclude(name_each_problem=False)
    settings = values_at(space, _record(folder)["points"][best])
    return Search(study.folder, study.collection, study.mlflow_uri, settings, winner)


def _batch_size(base: Configuration) -> int:
    config = base.config
    launcher = config.launcher
    if design(config).device != "cpu" or (launcher and launcher.gpus_per_node):
        return _GPU_BATCH
    cores = launcher.jobs * launcher.cpus_per_task if launcher else config.workers
    return max(_SMALLEST_BATCH, -(-2 * (cores or loky.cpu_count()) // len(base.seeds)))


def _wanted(limits: schema.Tune, tried: int) -> int:
    size = limits.batch or _SMALLEST_BATCH
    most = limits.candidates or (tried + size if limits.seconds else _CANDIDATES)
    return max(0, min(size, most - tried))


def _candidate(base: Configuration, values: dict[str, Any]) -> Configuration:
    config = validate(changed(base.config.model_dump(mode="json"), values))
    return Configuration(config, {key: as_cell(v) for key, v in values.items()}, base.seeds)


def _propose(
    base: Configuration,
    space: dict[str, Dimension],
    tried: list[Point],
    ranks: list[int],
    count: int,
) -> tuple[list[Point], list[Configuration]]:
    """Fewer than `count` if the space is running out."""
    seen, points, batch = [values_at(space, point) for point in tried], [], []
    asked = proposals(space, tried, ranks, base.seeds[0])
    for point in itertools.islice(asked, _ASKS_FOR_EACH * count):
        if (values := values_at(space, point)) not in seen:
            seen.append(values)
            try:
                batch.append(_candidate(base, values))
            except UserError:
                continue
            points.append(point)
            if len(batch) == count:
                break
    if not (tried or batch):
        raise UserError("No combination from the space is valid. Narrow it.")
    return points, batch


def _measure_afresh(
    conductor: Conductor,
    best: Configuration,
    number: int,
    limits: schema.Tune,
    lines: Sequence[str],
) -> Study:
    """Being picked as best flatters a score, so the winner meets seeds that had no say in it."""
    home, tracker = Folder(winner_folder(conductor.folder, number)), conductor.tracker
    if tracker:
        tracker.finish()  # it serves one study at a time; `conclude` reports any problem
    first = max(best.seeds) + 1
    fresh = {"seed": first, "seeds": limits.final_seeds, "out": str(home.path)}
    fresh |= {"mlflow.uri": conductor.uri}
    pair = [
        dataclasses.replace(
            _candidate(best, values | fresh),
            swept={"settings": name},
            seeds=tuple(range(first, first + limits.final_seeds)),
        )
        for name, values in (("tuned", {}), ("starting", _record(conductor.folder)["start"]))
    ]
    try:
        if home.is_study:
            return conducting.finish(home, lines, tracker)
        return conducting.start(pair, [], tracker)
    except Interrupted as stop:
        raise Interrupted(conductor.folder.path, stop.signal) from None


def _write_experiment(folder: Folder, number: int) -> None:
    """Every value is spelled out, so that it needs none of the files that the search read."""
    tree = stored_configuration(folder, number).config.model_dump(mode="json")
    algo = tree["algo"]
    kin = {"table": "q_learning", "hybrid": "hra", "replay": "dqn", "rollout": "pqn"}
    name = algo["name"] if algo["name"] in Catalogue().options("algo") else kin[algo["family"]]
    groups = [{"override /env": tree["env"]["name"]}, {"override /algo": name}]
    sections = {key: tree[key] for key in ("env", "algo", "reward", "budget", "eval")}
    text = yaml.safe_dump({"defaults": groups, **sections}, sort_keys=False, allow_unicode=True)
    (folder.path / TUNED).parent.mkdir(parents=True, exist_ok=True)
    write_text(folder.path / TUNED, f"# @package _global_\n# The winner of a search\n{text}")
