"""Turns trials' outcomes into records, and gathers those into blocks for the disk."""

import itertools
import textwrap
import time
import traceback
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import NEVER, POINT
from rlbench.envs.base import facts, threshold
from rlbench.q.architecture import Weights
from rlbench.store.folder import Folder
from rlbench.store.points import curve_tables
from rlbench.store.tables import SCHEMAS, Records, joined, policy_table, result_table
from rlbench.trial.policy import describe_policy
from rlbench.trial.spec import Trial, by_spec, numbers_of

RESTARTED = "Resumed from the start of an episode, since this environment's state can't be saved."
HOLDING_SECONDS = 10
_HOLDING_BYTES = 2**24
_WORTH_SYNCING_SECONDS = 5  # what is quick to do again isn't worth a wait for the disk


class Outcome(NamedTuple):
    """Of some trials that share their shapes, in rising order."""

    trials: Sequence[Trial]
    results: dict[str, Array]  # at least `status`, the counts and `train_seconds`
    weights: Weights  # with a row for each trial; those of a diverged one aren't kept
    episodes: Array = np.zeros(0, POINT)
    evaluations: Array = np.zeros(0, POINT)
    restarted: Array | bool = False


def records_of(outcome: Outcome, folder: Folder) -> Records:
    trials, spec = numbers_of(outcome.trials), outcome.trials[0].spec
    # Each evaluation has a point for its return, and then one for each info value.
    rows = outcome.evaluations.reshape(-1, 1 + len(spec.task.infos))
    outcome = outcome._replace(evaluations=np.ascontiguousarray(rows[:, 0]))
    infos = {f"eval_{key}": rows["reward"][:, i] for i, key in enumerate(spec.task.infos, 1)}
    results = {"trial": trials, **outcome.results, **_measures(outcome, trials)}
    results["note"] = _notes(outcome, folder.manifest.get("note", ""))
    is_kept = outcome.results["status"] != "diverged"
    weights = {name: a if is_kept.all() else a[is_kept] for name, a in outcome.weights.items()}
    if (masks := spec.task.masks) is not None:
        weights["masks"] = np.broadcast_to(masks, (is_kept.sum(), *masks.shape))
    return {
        "trials": result_table(results),
        "policies": policy_table(trials[is_kept], describe_policy(spec), weights),
        **curve_tables(outcome.episodes, outcome.evaluations, infos, folder.manifest["axis"]),
    }


def _measures(outcome: Outcome, trials: Array) -> dict[str, Array]:
    """How good a score can be, and how quickly each trial learned."""
    task, evaluations, count = outcome.trials[0].spec.task, outcome.evaluations, len(trials)
    runs = list(by_spec(outcome.trials))
    solved = np.repeat([threshold(s.config, task) for s, _ in runs], [len(run) for _, run in runs])
    places = np.searchsorted(trials, evaluations["trial"])
    worst, first_solved = np.full((2, count), np.inf)
    np.fmin.at(worst, places, evaluations["reward"])
    is_solved = evaluations["reward"] >= solved[places]
    np.minimum.at(first_solved, places[is_solved], evaluations["step"][is_solved].astype(float))
    return {
        **{name: np.full(count, fact) for name, fact in facts(task).items()},
        "train_return": _mean_rewards(outcome.episodes, trials),
        "interim_return": _mean_rewards(evaluations, trials),
        "worst_return": worst,
        "threshold": solved.astype(float),
        "steps_to_threshold": first_solved,
    }


def _mean_rewards(points: Array, trials: Array) -> Array:
    means = np.full(len(trials), np.nan)
    cuts = np.searchsorted(points["trial"], [*trials, NEVER])
    present, counts = cuts[:-1] < cuts[1:], points["count"].astype(float)
    if present.any():
        starts = cuts[:-1][present]
        totals = np.add.reduceat(points["reward"] * counts, starts)
        means[present] = totals / np.add.reduceat(counts, starts)
    return means


def _notes(outcome: Outcome, of_the_study: str) -> Array:
    task, results = outcome.trials[0].spec.task, outcome.results
    is_cut = results.get("eval_truncated", 0) > 1e-6
    is_cut &= results.get("eval_longest", 0) >= task.max_steps
    never_learned = (results["status"] == "finished") & (results["steps"] > 0)
    cap = f"{task.max_steps:,} steps (env.max_steps)"
    rate = " eval_reward_per_step is the return for each step." * task.is_endless
    cases = {
        RESTARTED: outcome.restarted,
        of_the_study: bool(of_the_study),
        f"Evaluation episodes were cut off at the cap of {cap}.{rate}": is_cut
        & (not task.has_own_limit),
        "The budget ran out before the first update, so nothing was learned.": never_learned
        & (results["updates"] == 0),
    }
    applies = np.transpose(np.broadcast_arrays(*cases.values()))
    distinct, which = np.unique(applies, axis=0, return_inverse=True)
    texts = [" ".join(itertools.compress(cases, row)) or None for row in distinct]
    return np.array(texts, object)[which.ravel()]


class Recorder:
    """Holds one job's ended trials until there are enough of them for a block."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.ended = folder, set[int]()
        self._held: list[Records] = []
        self._failures: dict[int, tuple[str, str]] = {}
        self._since = time.monotonic()

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self._since > HOLDING_SECONDS

    def add(self, outcome: Outcome) -> None:
        self._held.append(records_of(outcome, self.folder))
        self.ended.update(trial.number for trial in outcome.trials)
        held = sum(table.nbytes for records in self._held for table in records.values())
        if self.is_overdue or held > _HOLDING_BYTES:
            self.flush()

    def fail(self, trials: Sequence[Trial], error: BaseException) -> None:
        """Keeps only its words, since an error holds on to the arrays of its frames."""
        message = textwrap.shorten(f"{type(error).__name__}: {error}", 500)
        words = message, "".join(traceback.format_exception(error))
        self._failures |= {trial.number: words for trial in trials}

    def flush(self, durable: bool = False) -> None:
        if self._held:
            records = {kind: joined(kind, (each[kind] for each in self._held)) for kind in SCHEMAS}
            is_dear = records["trials"]["train_seconds"].to_numpy().sum() > _WORTH_SYNCING_SECONDS
            self.folder.blocks.write(records, durable or is_dear)
        self._held, self._since = [], time.monotonic()
        if self._failures:
            self._write_failures()

    def _write_failures(self) -> None:
        failures, self._failures = self._failures, {}
        for text, trial in {text: t for t, (_, text) in reversed(failures.items())}.items():
            self.folder.write_traceback(trial, text)
        said = {trial: message for trial, (message, _) in failures.items()}
        self.folder.blocks.set_status("failed", said)
