"""Eligibility traces, kept as a list of those that are alive."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, compiled, part
from rlbench.core.latest import Latest, has_explored
from rlbench.core.state import RUNNING, Batch, Block, EnvBatch, State, my_trials, record
from rlbench.q.table import Table
from rlbench.q.tiles import active, row_of

FAINTEST = 1e-6  # a trace below this is dropped
TRACE = record(row="u4", action="u4", value="f8")
STATUS = record(count="i8", replaces="?", cuts="?")


@part
class Traces(NamedTuple):
    """Each error also corrects the entries that led up to it, the less the longer ago."""

    batch: Batch
    next_observations: Array
    latest: Latest
    statuses: Array  # [trial]
    live: Array  # [trial, place]
    places: Array  # [trial, row, action]: where in `live` an entry's trace was last put

    @classmethod
    def of(cls, envs: EnvBatch, q: Table, most: int, replaces: Array, cuts: Array) -> "Traces":
        """`most` is how many entries one episode can touch."""
        latest, statuses = Latest.of(envs), np.zeros(len(cuts), STATUS)
        statuses["replaces"], statuses["cuts"] = replaces, cuts
        live = np.zeros((len(cuts), min(most, q.table[0].size)), TRACE)
        return cls(*latest, latest, statuses, live, np.zeros(q.table.shape, np.uint32))

    @compiled
    def add(self, block: Block) -> None:
        pass

    @compiled
    def sample(self, block: Block) -> None:
        self.latest.sample(block)

    @compiled
    def update(self, block: Block, q: Table) -> None:
        """The usual update covers this step's own trace of 1, and the list holds the rest."""
        self.latest.update(block, q)
        envs = block.envs
        for t in my_trials(envs.shape):
            trial, status, action = block.trials[t], self.statuses[t], envs.timesteps[t, 0].action
            if status.cuts and status.count and has_explored(envs, t):
                status.count = 0
            seen, decay = envs.observations[t, 0], trial.gamma * trial.trace
            for tiling in range(active(q.tiles) if status.replaces else 0):
                self.live[t, self.find(t, row_of(q.tiles, seen, tiling), action)].value = 0.0
            self.spread(q, t, trial.alpha * self.batch.samples[t, 0].error, decay)
            for tiling in range(active(q.tiles)):
                self.live[t, self.find(t, row_of(q.tiles, seen, tiling), action)].value += decay
            if envs.timesteps[t, 0].ending != RUNNING:
                status.count = 0

    @compiled
    def find(self, t: int, row: int, action: int) -> int:
        """The entry's place in the list. A new one starts at 0."""
        status, live, place = self.statuses[t], self.live[t], self.places[t, row, action]
        if place >= status.count or live[place].row != row or live[place].action != action:
            self.places[t, row, action] = place = status.count
            live[place].row, live[place].action, live[place].value = row, action, 0.0
            status.count += 1
        return place

    @compiled
    def spread(self, q: Table, t: int, step: float, decay: float) -> None:
        status, live, place = self.statuses[t], self.live[t], 0
        while place < status.count:
            trace = live[place]
            q.nudge(t, trace.row, trace.action, step * trace.value)
            trace.value *= decay
            if trace.value >= FAINTEST:
                place += 1
            else:
                status.count -= 1
                last = live[status.count]
                trace.row, trace.action, trace.value = last.row, last.action, last.value
                self.places[t, last.row, last.action] = place

    def state(self) -> State:
        return {"statuses": self.statuses, "live": self.live, "places": self.places}

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        self.statuses["count"][t] = 0
