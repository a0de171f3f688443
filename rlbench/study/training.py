"""Drives a block of trials through the loop, pausing it for tests, checkpoints and the end."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlbench.config import schema
from rlbench.core import hooks, loop
from rlbench.core.jit import run_time
from rlbench.core.random import Purpose, seeds
from rlbench.core.state import EPISODE, EPISODES, MILLISECONDS, STEPS, TRIAL, UPDATES, Block
from rlbench.envs.task import Use
from rlbench.q.architecture import Weights
from rlbench.study import checkpoint, own_code, settings
from rlbench.study.assembly import make_memory, make_q, make_world, q_from_weights, with_memo
from rlbench.study.board import SAVING, Board, Stopped
from rlbench.study.evaluation import Score, Tester, make_tester
from rlbench.study.folder import Folder, Result
from rlbench.study.trial import History, Trial, counts, store

_STRIDE_SECONDS = 0.05  # how long the loop runs before Python looks in
_LONGEST_STRIDE_SECONDS = 0.4
_WORTH_KEEPING_SECONDS = 10  # a shorter trial is retrained if its budget is ever extended


@dataclass(frozen=True)
class Job:
    """Trials that train together, and the hardware that they have."""

    trials: Sequence[Trial]
    device: str = "cpu"
    store_device: str = "cpu"
    spare_threads: int = 0


class Training:
    def __init__(self, job: Job, folder: Folder, board: Board) -> None:
        self.job, self.trials, self.folder, self.board = job, job.trials, folder, board
        self.design = job.trials[0].design
        self.configs = [trial.design.config for trial in self.trials]
        self.limits = [settings.limits(config.budget) for config in self.configs]
        self.intervals = [settings.test_intervals(config) for config in self.configs]
        self.hooks = [trial.design.hooks() for trial in self.trials]
        self.histories = [History() for _ in self.trials]
        self.unfinished = set(range(len(self.trials)))
        self.seconds = [0.0] * len(self.trials)
        self.cleanup = contextlib.ExitStack()
        self.parts = self._assemble()
        self.records = self.parts.block.trials
        self.clocks = self.records["clock"]
        self._testers: dict[int, Tester] = {}

    def _assemble(self) -> checkpoint.Parts:
        design, algo, job = self.design, self.design.config.algo, self.job
        lanes = algo.envs if isinstance(algo, schema.Network | schema.Hybrid) else 1
        world = make_world(design.encoding, design.actions, design.heads, len(self.trials), lanes)
        records = np.zeros(len(self.trials), TRIAL)
        for t, trial in enumerate(self.trials):
            records[t] = settings.trial_record(trial.design.config)[0]
            records["rng"][t] = seeds(trial.seed, Purpose.AGENT)[0]
            world.lanes["rng"][t] = seeds(trial.seed, Purpose.TRAINING, lanes)
        log = np.zeros((len(self.trials), lanes + 2**14 // len(self.trials)), EPISODE)
        env = design.task.make(world, Use(design.encoding, False, job.spare_threads))
        self.cleanup.callback(env.close)
        world.lanes["active"] = True
        env.reset(world)
        q = make_q(
            [trial.design for trial in self.trials],
            [trial.seed for trial in self.trials],
            job.device,
        )
        memory = make_memory(design, world, env, q, job.store_device, job.spare_threads)
        q = with_memo(q, memory, design)
        return checkpoint.Parts(
            Block(records, world, log, own_code.addresses(self.hooks)), env, memory, q
        )

    def run(self) -> None:
        with self.cleanup:
            self._restore()
            try:
                self._train()
                self._conclude()
            except Stopped:
                self._save()

    def _restore(self) -> None:
        for t, trial in enumerate(self.trials):
            path = self.folder.file("checkpoints", trial.number)
            if path.exists():
                self.histories[t] = checkpoint.restore(path, self.parts, t)
                self.seconds[t] = self.clocks[t, MILLISECONDS] / 1000

    def _train(self) -> None:
        block, design = self.parts.block, self.design
        # Looking in on a large population takes a while, so it is done less often.
        seconds = min(_STRIDE_SECONDS * max(1, len(self.trials) / 64), _LONGEST_STRIDE_SECONDS)
        stride = 2**17 if design.encoding.tabular and design.compiled_env else 1
        save_every = design.config.checkpoint.every_seconds or np.inf
        save_at, requests = run_time() + save_every, self.board.save_requests
        self._attend()
        while self.unfinished:
            self.board.poll()
            began, active = run_time(), list(self.unfinished)
            with hooks.errors_raised():
                loop.advance(*self.parts, stride)
            if block.trials["running"].any():
                took = run_time() - began
                stride = max(1, int(stride * min(4, seconds / max(took, 1e-6))))
            self._collect_episodes()
            self._attend()
            now = run_time()
            for t in active:
                self.seconds[t] += now - began
                self.clocks[t, MILLISECONDS] = 1000 * self.seconds[t]
            if (now >= save_at or requests != self.board.save_requests) and self.unfinished:
                requests = self.board.save_requests
                self._save()
                # A large replay takes a while to write: keep that under 5% of the time.
                save_at = run_time() + max(save_every, 20 * (run_time() - now))

    def _collect_episodes(self) -> None:
        for t, count in enumerate(self.records["logged"].tolist()):
            if count:
                # NumPy copies records field by field, and bytes far faster.
                rows = self.parts.block.log[t, :count].view(np.uint8).copy()
                self.histories[t].episodes.append(rows.view(EPISODE))
        self.records["logged"] = 0

    def _attend(self) -> None:
        """Runs the tests that are due, retires finished trials, and sets the others going."""
        clocks = self.clocks.tolist()
        diverged = self.records["diverged"].tolist()
        due = [t for t in self.unfinished if not diverged[t] and self._test_is_due(t, clocks[t])]
        # One test serves a whole population, so its trials wait for each other.
        if due and (len(due) == len(self.unfinished) or not self.records["running"].any()):
            self._validate(due, clocks)
        pauses = self.records["pause_at"]
        for t in sorted(self.unfinished):
            history = self.histories[t]
            done = _share(clocks[t], self.limits[t])
            goal = self.configs[t].budget.stop_at_return
            reached = goal is not None and bool(history.tests) and history.tests[-1][2] >= goal
            if diverged[t] or reached or (done >= 1 and not self._test_is_due(t, clocks[t])):
                self.unfinished.remove(t)
                pauses[t], done = 0, 1
            else:
                pauses[t] = list(map(min, self.limits[t], self._next_test(t)))
            recent = history.episodes[-1]["reward"][-20:].tolist() or [np.nan]
            self.board.rows[self.trials[t].number, :SAVING] = (
                done,
                clocks[t][STEPS],
                sum(recent) / len(recent),
            )
        loop.resume(self.parts.block)

    def _next_test(self, t: int) -> list[int]:
        last = self.histories[t].test_clock
        return [
            (time // every + 1) * every for time, every in zip(last, self.intervals[t], strict=True)
        ]

    def _test_is_due(self, t: int, clock: list[int]) -> bool:
        sizes, history = self.configs[t].eval, self.histories[t]
        if sizes.keep == "best" and history.tests and _share(clock, self.limits[t]) >= 1:
            return history.test_clock[STEPS] < clock[STEPS]  # the last weights get their chance
        return _share(clock, self._next_test(t)) >= 1

    def _tester(self, episodes: int) -> Tester:
        if episodes not in self._testers:
            tester = make_tester(
                self.design, len(self.trials), episodes, self.job.spare_threads, self.board.poll
            )
            self._testers[episodes] = self.cleanup.enter_context(contextlib.closing(tester))
        return self._testers[episodes]

    def _validate(self, places: list[int], clocks: list[list[int]]) -> None:
        sizes = self.design.config.eval
        entries = {
            t: (self.trials[t].seed, Purpose.VALIDATION, len(self.histories[t].tests))
            for t in places
        }
        tester = self._tester(min(sizes.episodes, sizes.interim_episodes))
        for t, score in tester.test(self.parts.q, entries).items():
            history, clock = self.histories[t], clocks[t]
            if self.configs[t].eval.keep == "best" and all(
                score["return"] >= past[2] for past in history.tests
            ):
                history.best = self.parts.q.export(t)
            history.tests.append((clock[STEPS], clock[EPISODES], score["return"], score["length"]))
            history.test_clock = clock

    def _kept_weights(self, t: int) -> Weights:
        return self.histories[t].best or self.parts.q.export(t)

    def _conclude(self) -> None:
        design, places = self.design, range(len(self.trials))
        last = [self.parts.q.export(t) for t in places]
        sound = [t for t in places if not self.records["diverged"][t] and _all_finite(last[t])]
        entries = {t: (self.trials[t].seed, Purpose.TEST, 0) for t in sound}
        tester = self._tester(design.config.eval.episodes)
        scores = tester.test(self.parts.q, entries)
        weights = [self.histories[t].best or last[t] for t in places]
        extras = {t: self._about_the_best(t, scores[t]) for t in sound if self.histories[t].best}
        if extras:
            q = q_from_weights(design.net, weights, design.backend, self.job.device)
            scores |= tester.test(q, {t: entries[t] for t in extras})
        with self.board.saving(self.trials[0].number):
            for t in places:
                self._retire(t, weights[t], scores.get(t), extras.get(t, {}))

    def _about_the_best(self, t: int, last: Score) -> Result:
        """The last weights' score stands beside that of the best."""
        best = max(reversed(self.histories[t].tests), key=lambda test: test[2])
        return {"last_return": last["return"], "kept_step": best[0]}

    def _retire(self, t: int, weights: Weights, score: Score | None, extras: Result) -> None:
        path = self.folder.file("checkpoints", self.trials[t].number)
        is_long = self.seconds[t] > _WORTH_KEEPING_SECONDS
        if keep := score and is_long and self.design.config.checkpoint.every_seconds:
            checkpoint.save(path, self.parts, t, self.histories[t])
        self._store(t, {"status": "finished" if score else "diverged", **extras}, weights, score)
        if not keep:
            path.unlink(missing_ok=True)
        if not score:
            self.folder.file("policies", self.trials[t].number).unlink(missing_ok=True)

    def _save(self) -> None:
        self._collect_episodes()
        with self.board.saving(self.trials[0].number):
            for t, trial in enumerate(self.trials):
                path = self.folder.file("checkpoints", trial.number)
                checkpoint.save(path, self.parts, t, self.histories[t])
                self._store(t, {"status": "stopped"}, self._kept_weights(t), None)

    def _store(self, t: int, facts: Result, weights: Weights, score: Score | None) -> None:
        clock, status = self.clocks[t].tolist(), facts["status"]
        result = {
            **facts,
            **counts(clock[STEPS], clock[EPISODES], clock[UPDATES], int(self.records["syncs"][t])),
            "train_seconds": self.seconds[t],
        }
        if status == "diverged":
            result["error"] = f"The values stopped being finite at step {clock[STEPS]:,}."
        store(
            self.folder,
            self.trials[t],
            self.histories[t],
            result,
            None if status == "diverged" else weights,
            score,
        )


def _share(clock: list[int], marks: list[int]) -> float:
    """How far the foremost hand has come toward its mark."""
    return max(time / mark for time, mark in zip(clock, marks, strict=True))


def _all_finite(weights: Weights) -> bool:
    return all(np.isfinite(array).all() for array in weights.values())
