"""n-step returns for a table. With n as long as an episode, they are Monte Carlo returns."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, compiled, part
from rlbench.core.latest import Latest, has_explored
from rlbench.core.loop import QFunction, copy, fit
from rlbench.core.state import (
    RUNNING,
    Batch,
    Block,
    EnvBatch,
    State,
    my_trials,
    new_observations,
    record,
)

STEP = record(action="u4", reward="f8", total="f8")
SPAN = record(first="i8", count="i8", target="f8", flushes="i8", cuts="?")
"""Which places of the ring wait, and the newest one's one-step target."""


@part
class Window(NamedTuple):
    """The latest steps, each of which waits for n rewards or for the end of its episode."""

    batch: Batch
    next_observations: Array
    latest: Latest
    spans: Array  # [trial]
    steps: Array  # [trial, place]
    observations: Array  # [trial, place, feature]
    oldest: Array  # the observation being learned from
    visited: Array | None  # [trial, state, action]: the last flush that had it, for first visits

    @classmethod
    def of(cls, envs: EnvBatch, length: int, cuts: Array, visited: Array | None = None) -> "Window":
        """`cuts` says of each trial whether a return ends where it explores."""
        latest, spans = Latest.of(envs), np.zeros(len(cuts), SPAN)
        spans["cuts"], steps = cuts, np.zeros((len(cuts), length), STEP)
        held = new_observations(envs, length), new_observations(envs, 1)
        return cls(*latest, latest, spans, steps, *held, visited)

    @compiled
    def add(self, block: Block) -> None:
        pass

    @compiled
    def sample(self, block: Block) -> None:
        self.latest.sample(block)

    @compiled
    def update(self, block: Block, q: QFunction) -> None:
        envs = block.envs
        for t in my_trials(envs.shape):
            span, timestep, target = (
                self.spans[t],
                envs.timesteps[t, 0],
                self.batch.td_targets[t, 0, 0],
            )
            if span.cuts and span.count and has_explored(envs, t):
                self.flush(block, q, t, span.count)
            place = self.place(t, span.count)
            self.steps[t, place].action, self.steps[t, place].reward = (
                timestep.action,
                timestep.shaped,
            )
            copy(envs.shape.features, envs.observations[t, 0], self.observations[t, place])
            span.count, span.target = span.count + 1, target
            if timestep.ending != RUNNING or span.count == self.steps.shape[1]:
                self.flush(block, q, t, 1 if timestep.ending == RUNNING else span.count)
        self.latest.promise(block)

    @compiled
    def place(self, t: int, age: int) -> int:
        place = self.spans[t].first + age
        return place - self.steps.shape[1] * (place >= self.steps.shape[1])

    @compiled
    def flush(self, block: Block, q: QFunction, t: int, count: int) -> None:
        """Learns from the oldest steps, in the order that they were taken."""
        span, steps, gamma = self.spans[t], self.steps[t], block.trials[t].gamma
        steps[self.place(t, span.count - 1)].total = total = span.target
        for age in range(span.count - 2, -1, -1):
            step = steps[self.place(t, age)]
            step.total = total = step.reward + gamma * total
        span.flushes += 1
        for _ in range(count):
            step, seen = steps[span.first], self.observations[t, span.first]
            if _is_first_visit(self.visited, t, seen, step.action, span.flushes):
                copy(block.envs.shape.features, seen, self.oldest[t, 0])
                self.batch.samples[t, 0].action, self.batch.td_targets[t, 0, 0] = (
                    step.action,
                    step.total,
                )
                fit(block, q, self.oldest, self.batch)
            span.first, span.count = self.place(t, 1), span.count - 1

    def state(self) -> State:
        visited = {} if self.visited is None else {"visited": self.visited}
        return {
            "spans": self.spans,
            "steps": self.steps,
            "observations": self.observations,
            **visited,
        }

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        self.spans["count"][t] = 0


@compiled
def _is_first_visit(visited: Array | None, t: int, seen: Array, action: int, flush: int) -> bool:
    if visited is None:
        return True
    last, visited[t, seen[0], action] = visited[t, seen[0], action], flush
    return last != flush
