"""A hyperparameter search: a study that grows a batch at a time, then its winner's evaluation."""

import dataclasses
import itertools
import math
import time
from collections.abc import Sequence
from typing import Any, Literal

import loky
import yaml

from rlbench import tracking
from rlbench.analysis.collection import Collection
from rlbench.analysis.search import FinalEvaluation
from rlbench.analysis.statistics import ENOUGH_SEEDS
from rlbench.config import budget, growth, records, schema
from rlbench.config.catalogue import Catalogue
from rlbench.config.overrides import read_changes
from rlbench.config.search import Dimension, Request, extremes, is_for_search, read_limits
from rlbench.config.sweep import Configuration, expand
from rlbench.config.trees import as_cell, flatten, updated
from rlbench.config.validation import changed, validate
from rlbench.errors import UserError
from rlbench.execution.workers import unfinished
from rlbench.store.files import write_text
from rlbench.store.folder import TUNED, Folder
from rlbench.store.revision import stored_configuration
from rlbench.study import creation, effectiveness, resuming, runner
from rlbench.study.outcome import Interrupted, Search, Study
from rlbench.study.proposing import Point, proposals, values_at
from rlbench.study.runner import StudyRunner
from rlbench.trial.spec import specify

_CANDIDATES = 48
_ENDS = ("tune.candidates", "tune.seconds")
_SMALLEST_BATCH, _GPU_BATCH = 8, 32
_ASKS_FOR_EACH = 25  # repeats and impossible combinations are asked again
_REPORT_SECONDS = 10
_FINAL_SEEDS, _FINAL_SHARE = 100, 0.3  # at most, and at most this share of tune.seconds


def start(
    request: Request, lines: Sequence[str], tracker: tracking.Tracker | None, began: float
) -> Search:
    starting, base, space, limits = request
    check_space(base, space)
    values, bases = (dict(flatten(c.config.model_dump(mode="json"))) for c in (starting, base))
    limits = limits.model_copy(update={"batch": limits.batch or _batch_size(base)})
    points, batch = _propose(base, space, [], [], _wanted(limits, 0))
    work, folder, notes = runner.prepare(batch)
    with folder.lock():
        study_runner = StudyRunner.of(folder, tracker, base.config.mlflow)
        record = {
            "space": space,
            "limits": limits.model_dump(),
            "start": {k: v for k, v in values.items() if k in space or bases[k] != v},
            "points": points,
            "seconds": 0.0,
        }
        study_runner.create(batch, work.trials, lines, search=record, remarks=notes)
        return _search(study_runner, batch, [], began, force=False)


def check_space(base: Configuration, space: dict[str, Dimension]) -> None:
    """Each end of each range is valid, and each key that was given acts at some of them."""
    corners = [base] + [_candidate(base, {k: v}) for k in space for v in extremes(space[k])]
    specs = [specify(corner.config) for corner in corners]
    for each in specs:
        effectiveness.check_learns(each, base.origins)
    for key in space.keys() & base.origins.keys():
        reasons = [
            next((i for i in effectiveness.idle_in(d) if i.covers(key)), None) for d in specs
        ]
        if all(reasons[1:]) and reasons[1]:
            raise UserError(f"Searching {key} would change nothing: {reasons[1].why}.")
    given = {key: origin for key, origin in base.origins.items() if key not in space}
    effectiveness.check([dataclasses.replace(c, origins=given) for c in corners], specs)


def resume(
    folder: Folder,
    lines: Sequence[str],
    tracker: tracking.Tracker | None,
    began: float,
    force: bool,
) -> Search:
    if budgets := [line for line in lines if line.startswith("budget")]:
        raise UserError(f"{budgets[0]}: a search keeps its budget. Raise tune.candidates instead.")
    for line in growth.growing(lines, []):
        raise UserError(f"{line}: a search grows only by tune.candidates or tune.seconds.")
    own = [line for line in lines if is_for_search(line)]
    rest = [line for line in lines if line not in own]
    changes = read_changes(own, ["tune"], "resume")
    if "tune.final_seeds" in changes:
        raise UserError("A search keeps its tune.final_seeds. For more, train experiment=tuned.")
    if changes.keys() & _ENDS:  # the limit that ended the search would end it again
        changes = dict.fromkeys(_ENDS) | changes
    with folder.lock():
        limits = read_limits(changes, _record(folder)["limits"])
        configurations = resuming.reopen(folder, rest)
        resuming.admit(folder, creation.specify_trials(configurations), force, may_grow=True)
        creation.extend(folder, [], search=_record(folder) | {"limits": limits.model_dump()})
        study_runner = StudyRunner.of(folder, tracker, configurations[0].config.mlflow)
        return _search(
            study_runner, configurations, rest, began - _record(folder)["seconds"], force
        )


def _record(folder: Folder) -> dict[str, Any]:
    return folder.manifest["search"]


def _search(
    study_runner: StudyRunner,
    tried: list[Configuration],
    changes: Sequence[str],
    began: float,
    force: bool,
) -> Search:
    folder, base, first = study_runner.folder, tried[0], 0
    limits, space = schema.Tune(**_record(folder)["limits"]), _record(folder)["space"]
    while True:
        trials = creation.specify_trials(tried[first:], int(folder.entries[first].trials[0]))
        pending = unfinished(trials, folder)
        lap = time.monotonic()
        study_runner.train(runner.plan(pending), f"Candidates up to {len(tried)}. ")
        pace = (time.monotonic() - lap) / max(1, len(pending))

        table = Collection([folder]).rankings[0].table.sort_values("configuration")
        if not table["seeds"].any():
            raise UserError(f"No candidate finished. {Collection([folder]).problems()[0]}")
        count, spent = _wanted(limits, len(tried)), time.monotonic() - began
        if pending and not _record(folder).get("final_seeds"):
            creation.extend(
                folder, [], search=_record(folder) | {"final_seeds": _final_seeds(limits, pace)}
            )
        final_seeds = _record(folder).get("final_seeds") or _final_seeds(limits, pace)
        final_trials = 2 * (_fitting_seeds(limits, pace) if final_seeds == "auto" else final_seeds)
        to_come = pace * (count * len(base.seeds) + final_trials) + _REPORT_SECONDS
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
    winner = _measure_afresh(study_runner, tried[best], best, final_seeds, changes, force)
    is_worse = FinalEvaluation(Folder.open(winner)).is_worse
    advised = stored_configuration(Folder.open(winner), int(is_worse)).config
    _write_experiment(folder, advised, is_worse)
    study = study_runner.conclude(name_each_problem=False)
    values = dict(flatten(advised.model_dump(mode="json")))
    return Search(
        study.folder, study.collection, study.mlflow_uri, {k: values[k] for k in space}, winner
    )


def _final_seeds(limits: schema.Tune, pace: float) -> int | Literal["auto"]:
    return limits.final_seeds or _fitting_seeds(limits, pace)


def _fitting_seeds(limits: schema.Tune, pace: float) -> int:
    """A failure of one seed in twenty escapes a hundred of them only once in 170 times."""
    fitting = _FINAL_SHARE * (limits.seconds or math.inf) / max(2 * pace, 1e-9)
    return max(ENOUGH_SEEDS, int(min(fitting, _FINAL_SEEDS)))


def _batch_size(base: Configuration) -> int:
    config = base.config
    launcher = config.launcher
    if specify(config).device != "cpu" or (launcher and launcher.gpus_per_node):
        return _GPU_BATCH
    cores = launcher.jobs * launcher.cpus_per_task if launcher else config.workers
    return max(_SMALLEST_BATCH, -(-2 * (cores or loky.cpu_count()) // len(base.seeds)))


def _wanted(limits: schema.Tune, tried: int) -> int:
    size = limits.batch or _SMALLEST_BATCH
    most = limits.candidates or (tried + size if limits.seconds else _CANDIDATES)
    return max(0, min(size, most - tried))


def _candidate(base: Configuration, values: dict[str, Any]) -> Configuration:
    tree = changed(base.config.model_dump(mode="json"), values)
    config = validate(updated(tree, budget.counted_shares(tree, dict(flatten(tree)))))
    swept = {key: as_cell(value) for key, value in values.items()}
    return Configuration(config, swept, base.seeds, notes=base.notes, name=base.name)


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
    study_runner: StudyRunner,
    best: Configuration,
    number: int,
    count: int | Literal["auto"],
    lines: Sequence[str],
    force: bool,
) -> Study:
    """Being picked as best flatters a score, so the winner meets seeds that had no say in it."""
    home, tracker = study_runner.folder.winner(number), study_runner.tracker
    if tracker:
        tracker.finish()  # it serves one study at a time; `conclude` reports any problem
    record = _record(study_runner.folder)
    fresh: dict[str, Any] = {"seed": max(best.seeds) + 1, "seeds": count, "out": str(home.path)}
    fresh |= {"mlflow.uri": study_runner.uri}
    if seconds := record["limits"]["seconds"]:
        fresh["auto.max_seconds"] = min(
            _FINAL_SHARE * seconds, best.config.auto.max_seconds or seconds
        )
    pair = [
        dataclasses.replace(
            each, swept={"settings": name}, notes=(), seeds=tuple(each.config.first_seeds)
        )
        for name, values in (("tuned", {}), ("starting", record["start"]))
        for each in [_candidate(best, values | fresh)]
    ]
    try:
        if home.is_study:
            return resuming.finish(home, lines, tracker, force)
        return runner.start(pair, [], tracker)
    except Interrupted as stop:
        raise Interrupted(study_runner.folder.path, stop.signal) from None


def _write_experiment(folder: Folder, config: schema.Config, is_start: bool) -> None:
    """The values are spelled out, so that it needs none of the files that the search read."""
    tree = config.model_dump(mode="json")
    groups = records.groups_for(config)
    sections = {key: tree[key] for key in ("env", "algo", "reward", "budget", "eval")}
    # What the groups stand for is left to them, so that `algo=` and `reward=` can still be swept.
    [chosen] = expand([f"{group}={groups[group]}" for group in ("algo", "reward")], Catalogue())
    plain = chosen.config.model_dump(mode="json")
    for group, keys in (("algo", ["name", "rule"]), ("reward", list(tree["reward"]))):
        for key in (key for key in keys if sections[group][key] == plain[group][key]):
            del sections[group][key]
    text = yaml.safe_dump(
        {"defaults": records.defaults(groups), **sections}, sort_keys=False, allow_unicode=True
    )
    (folder.path / TUNED).parent.mkdir(parents=True, exist_ok=True)
    title = (
        "A search's starting settings, which beat its winner"
        if is_start
        else "The winner of a search"
    )
    write_text(folder.path / TUNED, f"# @package _global_\n# {title}\n{text}")
