"""Sees a block of trials through: it runs the loop in strides, and stores what ends or stops."""

import contextlib
import time
from collections.abc import Callable, Sequence

import numpy as np

from rlbench.core import block, curves, hooks
from rlbench.core.jit import Array, run_time
from rlbench.core.random import Purpose
from rlbench.core.state import EPISODES, MILLISECONDS, NEW, POINT, SCORING, STEPS, TRAINED, UPDATES
from rlbench.envs import generators
from rlbench.q.architecture import Weights
from rlbench.store.tables import COUNTS
from rlbench.trial import checkpoint
from rlbench.trial.assembly import Assembly, Placement
from rlbench.trial.evaluation import evaluator_for, score_columns, score_policies
from rlbench.trial.history import in_order
from rlbench.trial.progress import Progress, Stopped
from rlbench.trial.records import Outcome, Recorder, records_of
from rlbench.trial.spec import Trial, numbers_of

_MOST_POINTS = 2**18  # of trials that have ended, before they are stored
_NOTHING = np.zeros(2, np.int64)
_SECONDS_TO_CONCLUDE = 0.3  # after a request to stop


class Training:
    def __init__(
        self, trials: Sequence[Trial], place: Placement, recorder: Recorder, progress: Progress
    ) -> None:
        self.trials, self.place, self.recorder, self.progress = trials, place, recorder, progress
        self.spec, self.folder = trials[0].spec, recorder.folder
        self.numbers, self.is_stored = numbers_of(trials), np.zeros(len(trials), bool)
        self._kept: list[str] = []  # the last checkpoints of long trials

    def run(self) -> None:
        with contextlib.ExitStack() as cleanup:
            self.assembly = made = Assembly(self.trials, self.place, cleanup)
            self.parts, self.past, self.records = made.parts, made.past, made.records
            self.phases = self.records["phase"]
            self.has_checkpoints = checkpoint.restore(
                self.folder.checkpoints, self.parts, self.past
            )
            self.strides = made.strides(not self.has_checkpoints, self.progress)
            try:
                self._train()
            except Stopped:
                with self.progress.saving(self.trials[0].number):
                    with contextlib.suppress(Stopped):
                        self._conclude(_poll_for(_SECONDS_TO_CONCLUDE))
                    self._save()

    def _train(self) -> None:
        save_every = self.spec.config.checkpoint.every_seconds or np.inf
        save_at, requests = run_time() + save_every, self.progress.save_requests
        if not self.spec.loops_on_gpu:
            # With no allowance, this only starts the first episodes, which isn't training time.
            with generators.watched(), hooks.errors_raised():
                block.run(*self.parts, self.assembly.interim, self.past.evaluations.log, _NOTHING)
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
        records, past, began = self.records, self.past, run_time()
        self.strides.take(block.run, *self.assembly.arguments(self.assembly.interim))
        recent = past.episodes.latest["reward"].copy()
        past.episodes.make_room()
        past.evaluations.make_room()
        at_best = np.flatnonzero(records["is_at_best"])
        self.strides.fetch(self.parts.q, at_best)
        for t in at_best.tolist():
            past.best[t], records["is_at_best"][t] = checkpoint.weights_of(self.parts.q, t), False
        shares = (records["counters"] / records["limits"]).max(axis=1).clip(max=0.9999)
        self.progress.show(
            self.numbers,
            np.where(self.phases == TRAINED, 1, shares),
            records["counters"][:, STEPS],
            recent.mean() if len(recent) else None,
        )
        records["seconds"] += self.strides.seconds_of(records, run_time() - began)
        records["counters"][:, MILLISECONDS], records["work"] = 1000 * records["seconds"], 0

    def _conclude(self, poll: Callable[[], None]) -> None:
        """Scores and stores the trials that have ended."""
        places = np.flatnonzero((self.phases >= TRAINED) & ~self.is_stored)
        if not len(places):
            return
        self.strides.fetch(self.parts.q, places)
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
            is_long = is_sound & (records["seconds"] > self.strides.worth_keeping_seconds)
            if is_long.any() and self.spec.config.checkpoint.every_seconds:
                self._kept.append(self._checkpoint(places[is_long]))
            self.recorder.add(self._outcome(places, results, weights, has_ended=True))
            self.is_stored[places] = True
            if self.has_checkpoints:
                self.recorder.flush(durable=True)
                self.folder.checkpoints.discard(self.numbers[self.is_stored], but=self._kept)

    def _scores(self, places: Array, poll: Callable[[], None]) -> dict[str, Array]:
        final, self.phases[places] = self.assembly.final, SCORING
        while (self.phases == SCORING).any():
            poll()
            self.strides.take(block.run, *self.assembly.arguments(final))
        self.records["work"] = 0  # those still training aren't to pay for this
        self.strides.fetch(final.scores, places)
        scores = final.scores[places]
        has_best, beside = np.isin(places, list(self.past.best)), {}
        if has_best.any():  # the last weights' score stands beside that of the best
            beside["last_return"] = np.where(has_best, scores["reward"], np.nan)
            beside["kept_step"] = np.where(has_best, self.records["best_step"][places], np.nan)
            scores[has_best] = self._score_the_best(places[has_best].tolist(), poll)
        return score_columns(self.spec, scores) | beside

    def _score_the_best(self, places: list[int], poll: Callable[[], None]) -> Array:
        spec, best = self.spec, [self.past.best[t] for t in places]
        q = spec.config.algo.q_from(best, spec.layout(self.place.device))
        with evaluator_for(spec, len(places), Purpose.FINAL, self.place.spare_threads) as evaluator:
            seeds = [self.trials[t].seed for t in places]
            return score_policies(spec, evaluator, q, seeds, poll, self.place.device)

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
        self.strides.fetch((self.parts.block.envs, *self.parts[1:]), places)
        self.strides.fetch(tuple(checkpoint.in_use(self.parts.memory)), places)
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
