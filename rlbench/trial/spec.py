"""What a configuration needs and where it will run, settled before any trial trains."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rlbench.algos import network
from rlbench.algos.base import TYPICAL_EPISODE, Footprint, Layout, Learner
from rlbench.algos.planner import Planner
from rlbench.config.schema import USUAL_EVALUATION, Config
from rlbench.core.hooks import Hook
from rlbench.core.jit import Array, Extent, extent, fixed
from rlbench.core.state import NEVER, EnvBatch, Shape, new_env_batch
from rlbench.core.team import Team
from rlbench.envs.base import task_for
from rlbench.envs.finite import Model
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.gpu import driver
from rlbench.q.architecture import Architecture
from rlbench.trial import own_code

_EPISODES, _ENDLESS_EPISODES = (USUAL_EVALUATION, 10), (10, 1)
_BLOCK_BYTES = 2**26
_FOREIGN_STEP_SECONDS = 2e-5
_NON_LEARNER_SECONDS = 0.01
_EVALUATION_STEP_SECONDS = 3e-8


@dataclass(frozen=True, slots=True)
class TrialSpec:
    """All of a trial but its seed. It can be sent to another process."""

    config: Config
    encoding: Encoding
    heads: int
    net: Architecture | None
    backend: str
    device: str
    actions: int
    first_action: int
    frame_stack: int
    compiled_env: bool

    @property
    def task(self) -> Task:
        return task_for(self.config.env)

    def layout(self, device: str) -> Layout:
        return Layout(self.encoding, self.heads, self.net, self.backend, device)

    @property
    def block_key(self) -> tuple[object, ...]:
        """Trials can share their arrays if they agree on this."""
        linked_in = own_code.references(self.config).items() if self.loops_on_gpu else ()
        return self.backend, self.device, self.config.shapes(), *linked_in

    @property
    def suits_gpu_loop(self) -> bool:
        """Whether its parts are all compiled. Its own functions may yet stand in the way."""
        is_compiled = self.backend == "compiled" and self.compiled_env
        return is_compiled and isinstance(self.config.algo, Learner)

    @property
    def loops_on_gpu(self) -> bool:
        return self.backend == "compiled" and self.device != "cpu"

    @property
    def team(self) -> Team | None:
        """On a GPU, a table's trial has a thread, and a network's has a team of them."""
        algo = self.config.algo
        if not (self.loops_on_gpu and self.net and isinstance(algo, network.Network)):
            return None
        return Team(algo.team_size(self.net))

    @property
    def copies(self) -> int:
        """Of the environment, for training."""
        return self.config.algo.copies if isinstance(self.config.algo, Learner) else 1

    @property
    def releases_the_gil(self) -> bool:
        is_compiled = all(hook.is_compiled for hook in self.hooks().values())
        is_compiled &= self.config.algo.name != "fixed"
        return self.backend == "compiled" and self.compiled_env and is_compiled

    @property
    def needs_this_process(self) -> bool:
        """A function that a notebook or script defines can't be imported by a worker."""
        named = [*own_code.references(self.config).values(), *self.config.env.code]
        return any(name.rpartition("=")[2].startswith("__main__") for name in named)

    def hooks(self) -> dict[str, Hook]:
        made = own_code.make_hooks(self.config, self.encoding, self.actions, self.heads)
        return made | ({"env.module": self.task.hook} if self.task.hook else {})

    @property
    def exact_model(self) -> Model | None:
        """If evaluations are worked out from it, and not played."""
        is_exact = self.config.eval.exact or isinstance(self.config.algo, Planner)
        return self.task.model if is_exact else None

    @property
    def eval_episodes(self) -> tuple[int, int]:
        """In the final evaluation, and in each one during training."""
        settings, usual = self.config.eval, _ENDLESS_EPISODES if self.task.is_endless else _EPISODES
        final = usual[0] if settings.episodes == "auto" else settings.episodes
        interim = usual[1] if settings.interim_episodes == "auto" else settings.interim_episodes
        return final, min(final, interim)

    @property
    def footprint(self) -> Footprint:
        task, (host, frames, net) = self.task, self.config.algo.footprint(self)
        if (model := self.exact_model) is not None:
            evaluator = len(model.outcomes) * (8 * self.actions * self.heads + 4)
        else:
            state = task.dynamics.blank_state().nbytes if task.dynamics else 0
            copies = min(task.eval_copies, self.eval_episodes[0])
            evaluator = 2 * copies * (state + 3 * self.encoding.bytes + 128)
        return Footprint(host + evaluator, frames, net)

    @property
    def total_bytes(self) -> int:
        return sum(self.footprint)

    @property
    def most_in_turns(self) -> int:
        """How many trials to hold in memory, where they train one after another."""
        is_compiled = self.compiled_env and self.backend == "compiled"
        return max(1, _BLOCK_BYTES // self.total_bytes) if is_compiled else 1

    @property
    def step_seconds(self) -> float:
        algo = self.config.algo
        learning = algo.step_seconds(self) if isinstance(algo, Learner) else 0
        return learning + _FOREIGN_STEP_SECONDS * (not self.compiled_env)

    @property
    def seconds(self) -> float:
        """A guess at one trial's time."""
        if not isinstance(self.config.algo, Learner):
            return _NON_LEARNER_SECONDS
        budget = self.config.budget
        steps = min(budget.steps or NEVER, TYPICAL_EPISODE * (budget.episodes or NEVER))
        return self._evaluation_seconds + min(steps * self.step_seconds, budget.seconds or math.inf)

    @property
    def _evaluation_seconds(self) -> float:
        model, (final, interim) = self.exact_model, self.eval_episodes
        episodes = final + 20 * interim
        steps = TYPICAL_EPISODE * episodes if model is None else 20 * len(model.outcomes)
        return steps * (_EVALUATION_STEP_SECONDS if self.compiled_env else _FOREIGN_STEP_SECONDS)

    def env_batch(self, trials: int, copies: Extent) -> EnvBatch:
        """Trials in torch take their steps together, and compiled ones take turns."""
        together = trials if self.backend == "torch" else 1
        layout, is_one_loop = self.layout(self.device), self.suits_gpu_loop
        envs = make_env_batch(layout, self.actions, trials, together, copies, is_one_loop)
        return envs._replace(shape=envs.shape._replace(team=self.team))


class Trial(NamedTuple):
    number: int
    seed: int
    spec: TrialSpec


def by_spec(trials: Iterable[Trial]) -> Iterator[tuple[TrialSpec, list[Trial]]]:
    """The runs of trials that differ only in their seeds."""
    for _, same in itertools.groupby(trials, lambda trial: id(trial.spec)):
        run = list(same)
        yield run[0].spec, run


def numbers_of(trials: Sequence[Trial]) -> Array:
    return np.array([trial.number for trial in trials], np.int64)


def specify(config: Config) -> TrialSpec:
    task, algo = task_for(config.env), config.algo
    if config.env.sees and not algo.reads_objects:
        raise UserError(f"env.observation=objects is for algo=hra, not algo={algo.name}.")
    actions = int(task.actions.n), int(task.actions.start)
    layout, is_compiled = algo.layout(config, task), task.dynamics is not None
    if task.is_masked:
        layout = layout._replace(encoding=replace(layout.encoding, actions=actions[0]))
    spec = TrialSpec(config, *layout, *actions, task.frame_stack, is_compiled)
    if config.launcher or not config.device.startswith("cuda"):  # a cluster's job looks for itself
        return spec
    _check_gpu(spec)
    if spec.suits_gpu_loop and not own_code.gpu_obstacle(config, spec.hooks()):
        return replace(spec, device=config.device)
    return spec


def _check_gpu(spec: TrialSpec) -> None:
    """Any GPU will do for trials that can use none, so that one setting serves a mixed sweep."""
    device, gpus, seer = spec.config.device, [], "rlbench"
    if spec.backend != "torch":
        try:
            gpus = list(driver.gpus())
        except UserError as error:
            if spec.suits_gpu_loop:
                ways = "device=cpu, or backend=torch for a network" if spec.net else "device=cpu"
                raise UserError(f"device={device}: {error} Or use {ways}.") from None
    if not gpus:
        gpus, seer = network.gpus(), "torch" if spec.backend == "torch" else seer
    if not any(device in ("cuda", gpu) for gpu in gpus):
        found = f"{seer} sees only {', '.join(gpus)}" if gpus else f"{seer} sees no CUDA GPU"
        raise UserError(f"device={device}: {found}. Use device=cpu or device=auto.")


def make_env_batch(
    layout: Layout, actions: int, trials: int, together: int, copies: Extent, unrolls: bool = False
) -> EnvBatch:
    """`unrolls` makes constants of few features and actions, at the price of compiling for each."""
    encoding, features = layout.encoding, layout.encoding.width
    choices = fixed(actions) if actions <= 8 and unrolls else actions
    inputs = fixed(features) if features <= 8 and unrolls else extent(features)
    shape = Shape(extent(together), copies, inputs, choices, extent(layout.heads))
    shape = shape._replace(masked=bool(encoding.actions) or None)
    return new_env_batch(shape, trials, encoding.dtype, encoding.has_a_table)
