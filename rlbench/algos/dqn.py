"""A network that learns from replay: DQN, Double DQN and Rainbow."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rlbench.algos.base import TYPICAL_EPISODE, Footprint, Setup
from rlbench.algos.network import Network
from rlbench.algos.schedules import Schedule
from rlbench.core.jit import extent
from rlbench.core.loop import Memory, QFunction
from rlbench.core.replay import (
    SAMPLINGS,
    SLOT,
    ForeignReplay,
    HostStore,
    Replay,
    ReplayIndex,
    ring_length,
)
from rlbench.core.state import NEVER, UNITS, new_batch, new_observations
from rlbench.q.mlp.network import Mlp
from rlbench.q.mlp.target_cache import TargetCache
from rlbench.sections import Count, Idle, Section, Share, Unit, Varying, Whole

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec


class Priority(Section):
    exponent: Share
    correction: Schedule


class Replaying(Network):
    usual_option = "dqn"

    family: Literal["replay"]
    buffer_size: Count
    warmup: Varying[Whole]
    train_every: Varying[Count]
    gradient_steps: Varying[Count]
    n_step: Varying[Count]
    replay: Literal["uniform", "prioritised", "prioritized", "consecutive"]
    priority: Varying[Priority]
    target_sync: Varying[Whole | None]
    target_sync_unit: Varying[Unit]
    tau: Varying[Annotated[float, Field(gt=0, le=1)]]

    def shapes(self) -> tuple[object, ...]:
        return *super().shapes(), bool(self.target_sync)

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        spec, replay = setup.specs[0], self._replay(setup)
        q, index = self.new_q(setup, bool(self.target_sync)), replay.replay_index
        may_cache = spec.frame_stack == spec.heads == 1 and not spec.loops_on_gpu
        if isinstance(q, Mlp) and may_cache and self._repeats_samples(spec):
            q = q._replace(
                cache=TargetCache.of(index.next_reads[..., 0], index.stamps, spec.actions)
            )
        return replay, q

    def _replay(self, setup: Setup) -> Replay:
        spec, envs, count = setup.specs[0], setup.envs, self.batch_size
        stack, features = extent(spec.frame_stack), spec.encoding.width
        sampling = SAMPLINGS.index(self.replay.replace("ized", "ised"))
        index = ReplayIndex.of(envs, self.buffer_size, count, stack, sampling)
        batch, shape = new_batch(envs, count), (*index.slots.shape, features // spec.frame_stack)
        if setup.store_device == "cpu" or spec.encoding.actions:  # the host reads the masks
            store = HostStore(np.zeros(shape, spec.encoding.dtype), stack)
            return Replay(index, store, batch, *(new_observations(envs, count) for _ in range(2)))
        from rlbench.q.torch.device import DeviceStore

        frames = DeviceStore(shape, spec.encoding.dtype, setup.store_device)
        both = (frames.new_observations(count, features) for _ in range(2))
        replay = ForeignReplay(index, frames, batch, *both)
        replay.helpers = setup.spare_threads
        return replay

    def _repeats_samples(self, spec: "TrialSpec") -> bool:
        """Whether, between syncs, a transition is likely to be drawn again."""
        per_step = self.updates_a_step
        per_unit = {"updates": 1, "steps": per_step, "episodes": TYPICAL_EPISODE * per_step}
        draws = (self.target_sync or 0) * per_unit[self.target_sync_unit] * self.batch_size
        return draws >= min(self.buffer_size, spec.config.budget.steps or np.inf) / 4

    @property
    def updates_a_step(self) -> float:
        return self.gradient_steps / self.train_every

    def first_update(self, spec: "TrialSpec") -> tuple[int, dict[str, int]]:
        settings = {"algo.warmup": self.warmup, "algo.train_every": self.train_every}
        return self.warmup + self.train_every, settings

    def record_fields(self, spec: "TrialSpec") -> dict[str, Any]:
        correction = self.priority.correction
        return super().record_fields(spec) | {
            "train_every": self.train_every,
            "gradient_steps": self.gradient_steps,
            "n_step": self.n_step,
            "priority_exponent": self.priority.exponent,
            "correction_schedule": correction.as_record(correction.start),
            "sync_interval": self.target_sync or NEVER,
            "next_sync": self.target_sync or NEVER,
            "sync_unit": UNITS[self.target_sync_unit],
            "tau": self.tau,
        }

    def footprint(self, spec: "TrialSpec") -> Footprint:
        slots = self.envs * ring_length(self.buffer_size, self.envs, spec.frame_stack)
        trees = 0 if self.replay in ("uniform", "consecutive") else 32
        cached = 4 + 4 * spec.actions * (spec.backend == "compiled" and not spec.loops_on_gpu)
        rows, seen = 2 * self.batch_size + 3 * self.envs, spec.encoding.bytes
        host = slots * (SLOT.itemsize + trees + cached) + rows * (seen + 64)
        return Footprint(host, slots * seen // spec.frame_stack, self.network_bytes(spec))

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        sync = self.target_sync
        if not sync:
            why = "there is no target network (algo.target_sync)"
            yield Idle("algo.tau algo.target_sync_unit", why, "algo.target_sync")
            if self.rule == "double":  # Double DQN is then DQN, whoever made it so
                yield Idle("algo.rule", why, "algo.target_sync", is_always_noted=True)
        elif sync > (getattr(config.budget, self.target_sync_unit, None) or sync):
            why = "the budget ends before the first sync"
            yield Idle("algo.tau", why, "algo.target_sync budget")
        if self.replay in ("uniform", "consecutive"):
            yield Idle("algo.priority", "algo.replay isn't prioritised", "algo.replay")
        elif not self.priority.exponent:
            why = "algo.priority.exponent is 0"
            yield Idle("algo.priority.correction", why, "algo.priority.exponent")
        else:
            yield from self.priority.correction.idle("algo.priority.correction")
