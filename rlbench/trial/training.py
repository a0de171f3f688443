"""Sees a block of trials through: it runs the loop in strides, and stores what ends or stops."""

import contextlib
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from rlbench.algos.base import Learner, Setup
from rlbench.core import block, curves
from rlbench.core.jit import Array, extent, run_time, size
from rlbench.core.random import Purpose
from rlbench.core.state import (
    EPISODES,
    MILLISECONDS,
    NEVER,
    NEW,
    POINT,
    SCORING,
    STEPS,
    TRAINED,
    UPDATES,
    Block,
)
from rlbench.envs.task import Use
from rlbench.q.architecture import Weights
from rlbench.store.tables import COUNTS
from rlbench.trial import checkpoint, own_code
from rlbench.trial.checkpoint import Parts, Past
from rlbench.trial.evaluation import evaluator_for, score_columns, score_policies
from rlbench.trial.history import History, in_order
from rlbench.trial.progress import Progress, Stopped
from rlbench.trial.records import Outcome, Recorder, records_of
from rlbench.trial.settings import AUTO_EVALUATIONS, trial_records
from rlbench.trial.spec import Trial, by_spec, numbers_of
from rlbench.trial.strides import Strides

_MOST_POINTS = 2**18  # of trials that have ended, before they are stored
_WORTH_KEEPING_SECONDS = 10  # a shorter trial is retrained if its budget is ever extended
_SECONDS_TO_CONCLUDE = 0.3  # after a request to stop


class Placement(NamedTuple):
    """The hardware that a block has."""

    device: str = "cpu"
    store_device: str = "cpu"
    spare_threads: int = 0


class Training:
    def __init__(
        self, trials: Sequence[Trial], place: Placement, recorder: Recorder, progress: Progress
    ) -> None:
        self.trials, self.place, self.recorder, self.progress = trials, place, recorder, progress
        self.spec, self.folder = trials[0].spec, recorder.folder
        self.records, self.numbers = trial_records(trials), numbers_of(trials)
        self.phases, self.is_stored = self.records["phase"], np.zeros(len(trials), bool)
        self.cleanup = contextlib.ExitStack()
        self.has_checkpoints = False
        self._kept: list[str] = []  # the last checkpoints of long trials

    def run(self) -> None:
        with self.cleanup:
            self._assemble()
            self.has_checkpoints = checkpoint.restore(
                self.folder.checkpoints, self.parts, self.past
            )
            try:
                self._train()
            except Stopped:
                with self.progress.saving(self.trials[0].number):
                    with contextlib.suppress(Stopped):
                        self._conclude(_poll_for(_SECONDS_TO_CONCLUDE))
                    self._save()

    def _assemble(self) -> None:
        spec, count, runs = self.spec, len(self.trials), list(by_spec(self.trials))
        algo = cast(Learner, spec.config.algo)
        envs = spec.env_batch(count, extent(algo.copies))
        env = spec.task.make(envs, Use(spec.encoding, False, self.place.spare_threads))
        self.cleanup.callback(env.close)
        specs, seeds = [t.spec for t in self.trials], [t.seed for t in self.trials]
        memory, q = algo.parts(Setup(specs, seeds, envs, env, *self.place))
        together = size(envs.shape.trials)
        self.past = Past(
            History(together * algo.copies), History(together), {}, np.zeros(count, bool)
        )
        self.hooks = [each.hooks() for each, _ in runs]  # their addresses are good while they live
        addresses = own_code.addresses(self.hooks, [len(run) for _, run in runs])
        self.parts = Parts(
            Block(self.records, envs, self.past.episodes.log, addresses), env, memory, q
        )
        least_seconds = self.records["limits"][:, MILLISECONDS].min() / 1000
        self.strides = Strides(spec, envs.shape, least_seconds / AUTO_EVALUATIONS)

    def _evaluator(self, purpose: Purpose) -> Any:
        made = evaluator_for(self.spec, len(self.trials), purpose, self.place.spare_threads)
        return self.cleanup.enter_context(made)

    @cached_property
    def _final(self) -> Any:
        return self._evaluator(Purpose.FINAL)

    @cached_property
    def _interim(self) -> Any:
        is_needed = (self.records["evaluation_intervals"] < NEVER).any()
        if is_needed and self.spec.task.model is None:
            return self._evaluator(Purpose.VALIDATION)
        return self._final._replace(purpose=Purpose.VALIDATION.value)

    def _train(self) -> None:
        save_every = self.spec.config.checkpoint.every_seconds or np.inf
        save_at, requests = run_time() + save_every, self.progress.save_requests
        # With no allowance, this only starts the first episodes, which isn't training time.
        block.run(*self.parts, self._interim, self.past.evaluations.log, np.zeros(2, np.int64))
        while not self.is_stored.all():
            self.progress.poll()
            self._stride()
            now = run_time()
            is_time = now >= save_at or requests != self.progress.save_requests
            has_ended = self.phases == TRAINED
            if is_time or has_ended.all() or self._is_crowded(has_ended & ~self.is_stored):
                self._conclude(self.progress.poll)
            elif self.recorder.is_overdue:
                self._conclude(self.progress.poll)
                self.recorder.flush()
            if is_time and not self.is_stored.all():
                requests, now = self.progress.save_requests, run_time()
                with self.progress.saving(self.trials[0].number):
                    self._save()
                # A large replay takes a while to write: keep that under 5% of the time.
                save_at = run_time() + max(save_every, 20 * (run_time() - now))

    def _is_crowded(self, is_waiting: Array) -> bool:
        """Whether the points of these trials take enough memory to be worth storing now."""
        records = self.records
        whole = np.minimum(records["counters"][:, EPISODES], records["whole_episodes"])
        return (whole + records["evaluations"])[is_waiting].sum() > _MOST_POINTS

    def _stride(self) -> None:
        records, past, evaluator = self.records, self.past, self._interim
        began = run_time()
        used = self.strides.take(block.run, *self.parts, evaluator, past.evaluations.log)
        recent = past.episodes.latest["reward"].copy()
        past.episodes.make_room()
        past.evaluations.make_room()
        for t in np.flatnonzero(records["is_at_best"]).tolist():
            past.best[t], records["is_at_best"][t] = checkpoint.weights_of(self.parts.q, t), False
        shares = (records["counters"] / records["limits"]).max(axis=1).clip(max=0.9999)
        self.progress.show(
            self.numbers,
            np.where(self.phases == TRAINED, 1, shares),
            records["counters"][:, STEPS],
            recent.mean() if len(recent) else None,
        )
        records["seconds"] += (run_time() - began) * records["work"] / max(1, used)
        records["counters"][:, MILLISECONDS], records["work"] = 1000 * records["seconds"], 0

    def _conclude(self, poll: Callable[[], None]) -> None:
        """Scores and stores the trials that have ended."""
        places = np.flatnonzero((self.phases >= TRAINED) & ~self.is_stored)
        if not len(places):
            return
        weights, records = self.parts.q.export(places), self.records[places]
        is_sound = ~records["diverged"]
        for array in weights.values():
            is_sound &= np.isfinite(array).reshape(len(places), -1).all(axis=1)
        results = self._counts(records, np.where(is_sound, "finished", "diverged"))
        for name, column in self._scores(places[is_sound], poll).items():
            results[name] = np.full(len(places), np.nan)
            results[name][is_sound] = column
        results["error"] = np.full(len(places), None)
        for i in np.flatnonzero(~is_sound).tolist():
            results["error"][i] = (
                f"The values stopped being finite at step {results['steps'][i]:,}."
            )
        if self.past.best:
            weights = checkpoint.kept_weights(self.parts.q, self.past, places)
        with self.progress.saving(self.trials[0].number):
            is_long = is_sound & (records["seconds"] > _WORTH_KEEPING_SECONDS)
            if is_long.any() and self.spec.config.checkpoint.every_seconds:
                self._kept.append(self._checkpoint(places[is_long]))
            self.recorder.add(self._outcome(places, results, weights, has_ended=True))
            self.is_stored[places] = True
            if self.has_checkpoints:
                self.recorder.flush(durable=True)
                self.folder.checkpoints.discard(self.numbers[self.is_stored], but=self._kept)

    def _scores(self, places: Array, poll: Callable[[], None]) -> dict[str, Array]:
        self.phases[places] = SCORING
        while (self.phases == SCORING).any():
            poll()
            self.strides.take(block.run, *self.parts, self._final, self.past.evaluations.log)
        self.records["work"] = 0  # those still training aren't to pay for this
        scores = self._final.scores[places]
        has_best, beside = np.isin(places, list(self.past.best)), {}
        if has_best.any():  # the last weights' score stands beside that of the best
            beside["last_return"] = np.where(has_best, scores["reward"], np.nan)
            beside["kept_step"] = np.where(has_best, self.records["best_step"][places], np.nan)
            scores[has_best] = self._score_the_best(places[has_best].tolist(), poll)
        return score_columns(self.spec.task, scores) | beside

    def _score_the_best(self, places: list[int], poll: Callable[[], None]) -> Array:
        spec, best = self.spec, [self.past.best[t] for t in places]
        q = spec.config.algo.q_from(best, spec.layout(self.place.device))
        with evaluator_for(spec, len(places), Purpose.FINAL, self.place.spare_threads) as evaluator:
            return score_policies(spec, evaluator, q, [self.trials[t].seed for t in places], poll)

    def _save(self) -> None:
        """Stores the trials that are under way, each with a checkpoint."""
        self.recorder.flush(durable=True)
        places = np.flatnonzero((self.phases != NEW) & ~self.is_stored)
        if not len(places):
            return
        name = self._checkpoint(places)
        results = self._counts(self.records[places], np.full(len(places), "stopped"))
        weights = checkpoint.kept_weights(self.parts.q, self.past, places)
        outcome = self._outcome(places, results, weights, has_ended=False)
        self.folder.blocks.write(records_of(outcome, self.folder))
        self.folder.checkpoints.discard(self.numbers[self.phases != NEW], but=[name, *self._kept])

    def _checkpoint(self, places: Array) -> str:
        self.has_checkpoints = True
        return checkpoint.save(self.folder.checkpoints, self.parts, self.past, places)

    def _counts(self, records: Array, statuses: Array) -> dict[str, Array]:
        steps, episodes, updates = records["counters"][:, [STEPS, EPISODES, UPDATES]].T
        counts = dict(zip(COUNTS, (steps, episodes, updates, records["syncs"]), strict=True))
        return {"status": statuses, **counts, "train_seconds": records["seconds"]}

    def _outcome(
        self, places: Array, results: dict[str, Array], weights: Weights, has_ended: bool
    ) -> Outcome:
        numbers, past = self.numbers[places], self.past
        is_open = self.records["bin"]["count"][places] > 0
        last_bins = np.empty(is_open.sum(), POINT)
        if is_open.any():  # a copy is closed, since a trial may yet go on
            curves.close_bins(self.records["bin"][places[is_open]], numbers[is_open], last_bins)
        return Outcome(
            [self.trials[t] for t in places.tolist()],
            results,
            weights,
            in_order(past.episodes.of(numbers, remove=has_ended), last_bins),
            past.evaluations.of(numbers, remove=has_ended),
            past.restarted[places],
        )


def _poll_for(seconds: float) -> Callable[[], None]:
    deadline = time.monotonic() + seconds

    def poll() -> None:
        if time.monotonic() > deadline:
            raise Stopped

    return poll
