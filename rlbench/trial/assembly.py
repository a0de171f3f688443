"""Builds a block: its trials' records, its three parts and its evaluators."""

import contextlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from rlbench.algos.base import Learner, Setup
from rlbench.core.jit import extent, size
from rlbench.core.random import Purpose
from rlbench.core.state import MILLISECONDS, NEVER, Block
from rlbench.envs.task import Use
from rlbench.gpu import driver
from rlbench.gpu.mirror import Plan
from rlbench.trial import own_code
from rlbench.trial.checkpoint import Parts, Past
from rlbench.trial.evaluation import evaluator_for
from rlbench.trial.history import History
from rlbench.trial.launches import Launches
from rlbench.trial.progress import Progress
from rlbench.trial.settings import AUTO_EVALUATIONS, trial_records
from rlbench.trial.spec import Trial, by_spec
from rlbench.trial.strides import Strides


class Placement(NamedTuple):
    """The hardware that a block has."""

    device: str = "cpu"
    store_device: str = "cpu"
    spare_threads: int = 0
    crowd: int = 0  # the trials that its GPU runs at once


class Assembly:
    def __init__(
        self, trials: Sequence[Trial], place: Placement, cleanup: contextlib.ExitStack
    ) -> None:
        self.spec, self.records = spec, records = trials[0].spec, trial_records(trials)
        self._place, self._cleanup = place, cleanup
        count, runs = len(trials), list(by_spec(trials))
        envs = spec.env_batch(count, extent(spec.copies))
        env = spec.task.make(
            envs, Use(spec.encoding, False, place.spare_threads, threads=spec.config.threads)
        )
        cleanup.callback(env.close)
        setup = Setup([t.spec for t in trials], [t.seed for t in trials], envs, env, *place[:3])
        algo = cast(Learner, spec.config.algo)
        memory, q = algo.parts(setup)
        together = size(envs.shape.trials)
        at_once = spec.copies, 1 + len(spec.task.infos)
        episodes, evaluations = (History(together * n, spec.loops_on_gpu) for n in at_once)
        self.past = Past(episodes, evaluations, {}, np.zeros(count, bool))
        self._hooks = [each.hooks() for each, _ in runs]  # their addresses are good while they live
        addresses = own_code.addresses(self._hooks, [len(run) for _, run in runs])
        self.parts = Parts(
            Block(records, envs, episodes.log, addresses, algo.explorer(setup)), env, memory, q
        )

    def _evaluator(self, purpose: Purpose) -> Any:
        made = evaluator_for(self.spec, len(self.records), purpose, self._place.spare_threads)
        return self._cleanup.enter_context(made)

    @cached_property
    def final(self) -> Any:
        return self._evaluator(Purpose.FINAL)

    @cached_property
    def interim(self) -> Any:
        is_needed = (self.records["evaluation_intervals"] < NEVER).any()
        if is_needed and self.spec.exact_model is None:
            return self._evaluator(Purpose.VALIDATION)
        return self.final._replace(purpose=Purpose.VALIDATION.value)

    def arguments(self, evaluator: Any) -> tuple[Any, ...]:
        """For `block.run`."""
        return *self.parts, evaluator, self.past.evaluations.log

    def plan(self, gpu: driver.Gpu) -> Plan:
        cold = self.interim, self.final, self.past.evaluations.log
        return Plan(self.parts, cold, len(self.records), self.spec.team, gpu, self._place.crowd)

    def strides(self, is_new: bool, progress: Progress) -> Strides | Launches:
        """A GPU gets its copy of the arrays now."""
        shortest = self.records["limits"][:, MILLISECONDS].min() / 1000 / AUTO_EVALUATIONS
        if not self.spec.loops_on_gpu:
            return Strides(self.spec, self.parts.block.envs.shape, shortest)
        plan = self.plan(driver.gpus()[self._place.device])
        launches = Launches(self.spec, plan, self.records, self.past[:2], shortest, is_new)
        launches.waiting = partial(progress.launching, int(self.records["number"][0]))
        return self._cleanup.enter_context(launches)
