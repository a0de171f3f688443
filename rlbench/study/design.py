"""What a configuration needs and where it will run, settled before any trial trains."""

import math
from dataclasses import dataclass

from gymnasium import spaces

from rlbench.config import schema
from rlbench.config.schema import Config
from rlbench.core.hooks import Hook
from rlbench.core.replay import SLOT, ring_length
from rlbench.envs.spaces import Encoding, state_count
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.q import atlas
from rlbench.q.architecture import Architecture
from rlbench.study import own_code
from rlbench.study.tasks import task_for

MAX_TABLE_ENTRIES = 2**28

_NATURE_CONV = ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0))
_SMALL_CONV = ((32, 3, 1, 1), (32, 3, 1, 1))
_WORTH_A_GPU = 5e7  # weights × batch size: a core then needs milliseconds for one update


@dataclass(frozen=True)
class Design:
    config: Config
    encoding: Encoding
    actions: int
    first_action: int
    net: Architecture | None
    backend: str  # compiled or torch
    device: str  # cpu, cuda (any of them) or cuda:N
    frame_stack: int
    compiled_env: bool
    heads: int

    @property
    def task(self) -> Task:
        return task_for(self.config.env)

    @property
    def releases_the_gil(self) -> bool:
        is_compiled = all(hook.is_compiled for hook in self.hooks().values())
        return self.backend == "compiled" and self.compiled_env and is_compiled

    @property
    def needs_this_process(self) -> bool:
        """A function that a notebook or script defines can't be imported by a worker."""
        return any(r.startswith("__main__:") for r in own_code.references(self.config).values())

    def hooks(self) -> dict[str, Hook]:
        return own_code.make_hooks(self.config, self.encoding, self.actions, self.heads)

    @property
    def replay_slots(self) -> int:
        algo = self.config.algo
        if not isinstance(algo, schema.Replaying):
            return 0
        return algo.envs * ring_length(algo.buffer_size, algo.envs, self.frame_stack)

    @property
    def frame_bytes(self) -> int:
        return self.replay_slots * self._observation_bytes // self.frame_stack

    @property
    def _observation_bytes(self) -> int:
        return self.encoding.features * self.encoding.dtype().itemsize

    @property
    def host_bytes(self) -> int:
        """One trial's memory, apart from its replay frames and its network."""
        algo = self.config.algo
        if isinstance(algo, schema.Replaying):
            trees = 0 if algo.replay in ("uniform", "consecutive") else 32
            memo = 4 + 4 * self.actions * (self.backend == "compiled")
            rows = 2 * algo.batch_size + 3 * algo.envs
            return self.replay_slots * (SLOT.itemsize + trees + memo) + rows * (
                self._observation_bytes + 64
            )
        if isinstance(algo, schema.Parallel):
            return 2 * (algo.rollout + 2) * algo.envs * (self._observation_bytes + 64)
        states = self.encoding.shape[0] if self.encoding.is_index else atlas.STATES
        return 32 * states * self.actions * self.heads

    @property
    def network_bytes(self) -> int:
        """Weights, target, gradient, moments and scratch; then activations and their gradients."""
        algo, net = self.config.algo, self.net
        if net is None or not isinstance(algo, schema.Network):
            return 0
        cells = sum(map(math.prod, net.feature_maps())) + sum(net.widths) + 2 * net.heads**2
        return 4 * (8 * net.parameter_count + 4 * algo.batch_size * cells)

    @property
    def total_bytes(self) -> int:
        return self.host_bytes + self.frame_bytes + self.network_bytes


def design(config: Config) -> Design:
    task, algo = task_for(config.env), config.algo
    rescale = isinstance(config.env, schema.Gym) and config.env.rescale
    is_hybrid, sees_objects = isinstance(algo, schema.Hybrid), task.sees == "objects"
    if sees_objects and not is_hybrid:
        raise UserError(f"env.observation=objects is for algo=hra, not algo={algo.name}.")
    is_tabular = not (isinstance(algo, schema.Network) or sees_objects)
    by_head = isinstance(algo, schema.Hybrid) and algo.focus and is_tabular
    encoding = Encoding(task.observations, is_tabular, rescale, by_head)
    actions, net, heads = int(task.actions.n), None, 1
    if isinstance(algo, schema.Network):
        net, heads = _architecture(algo, encoding, actions), algo.quantiles
    elif isinstance(algo, schema.Planner):
        _check_planner(config, task)
    elif isinstance(algo, schema.Baseline):
        _check_baseline(config, task)
    elif sees_objects:
        heads = atlas.HEADS
        if config.reward.function or config.reward.name not in ("points", "default"):
            raise UserError("On MsPacman, algo=hra has no use for a reward. Set algo.objects.*.")
    elif isinstance(algo, schema.Hybrid):
        heads = _check_parts(config, task, encoding)
    else:
        _check_table(config, task, state_count(task.observations))
    backend, device = _placement(config, net)
    first, is_compiled = int(task.actions.start), task.dynamics is not None
    return Design(
        config, encoding, actions, first, net, backend, device, task.frame_stack, is_compiled, heads
    )


def _env_name(config: Config) -> str:
    return (
        f"env.id={config.env.id}"
        if isinstance(config.env, schema.Gym)
        else f"env={config.env.name}"
    )


def _check_planner(config: Config, task: Task) -> None:
    if task.model is None:
        raise UserError(
            f"algo={config.algo.name} needs a known model, which {_env_name(config)} doesn't have. "
            "Use a learner such as algo=dqn, or env=maze, taxi, cliff or frozenlake."
        )
    if config.reward.by_time or config.reward.bonus:
        raise UserError(
            f"reward.{'by_time' if config.reward.by_time else 'bonus'} depends on time, which "
            f"algo={config.algo.name} can't see. Leave it out, or use a learner such as algo=sarsa."
        )


def _check_baseline(config: Config, task: Task) -> None:
    is_compact = isinstance(config.env, schema.Snake) and config.env.observation == "compact"
    if not (is_compact or (config.algo.name == "random" and task.model is not None)):
        also = ", or a known model" if config.algo.name == "random" else ""
        raise UserError(
            f"algo={config.algo.name} needs env=snake with env.observation=compact{also}."
        )


def _check_table(config: Config, task: Task, rows: int | None) -> None:
    algo = config.algo
    if rows is None or rows * int(task.actions.n) > MAX_TABLE_ENTRIES:
        problem = "continuous observations" if rows is None else "too many states for one"
        raise UserError(
            f"algo={algo.name} keeps a table, and {_env_name(config)} has {problem}. Use algo=dqn."
        )
    is_optimistic = isinstance(algo, schema.Tabular) and algo.initial_value == "optimistic"
    if is_optimistic and not isinstance(config.env, schema.Maze):
        raise UserError("algo.initial_value=optimistic is known only for mazes. Give a number.")


def _check_parts(config: Config, task: Task, encoding: Encoding) -> int:
    if not task.parts:
        raise UserError(
            f"algo={config.algo.name} needs a reward in parts, which {_env_name(config)} doesn't "
            "give. Use env=fruit, env=mspacman with env.observation=objects, or a Gymnasium "
            "environment with a reward_space."
        )
    is_divisible = isinstance(task.observations, spaces.MultiDiscrete)
    if encoding.by_head and not (is_divisible and encoding.features == task.parts):
        raise UserError(
            f"algo.focus needs a MultiDiscrete observation with an entry for each of the "
            f"{task.parts} parts, and this one is {task.observations}. Set algo.focus=false."
        )
    if is_divisible and encoding.shape[0] * task.parts * int(task.actions.n) > MAX_TABLE_ENTRIES:
        raise UserError(
            f"{_env_name(config)} has too many states for a table. Try algo.focus=true."
        )
    _check_table(config, task, encoding.shape[0] * task.parts or None)
    return task.parts


def _architecture(algo: schema.Network, encoding: Encoding, actions: int) -> Architecture:
    conv = algo.conv or ()
    if algo.conv is None and encoding.is_image:
        conv = _NATURE_CONV if min(encoding.shape[1:]) >= 36 else _SMALL_CONV
    if algo.network:
        from rlbench.q.torch_own import OwnArchitecture

        sizes = encoding.shape, encoding.is_index, actions, (), (), encoding.input_scale
        return OwnArchitecture(*sizes, algo.quantiles, algo.dueling, function=algo.network)
    if conv and not encoding.is_image:
        raise UserError("algo.conv needs image observations. Set algo.conv=null.")
    net = Architecture(
        encoding.shape,
        encoding.is_index,
        actions,
        algo.hidden,
        conv,
        encoding.input_scale,
        algo.quantiles,
        algo.dueling,
        algo.layer_norm,
    )
    if any(min(shape) < 1 for shape in net.feature_maps()):
        raise UserError(
            f"algo.conv shrinks a {encoding.shape} image to nothing. "
            "Use smaller filters or strides."
        )
    return net


def _placement(config: Config, net: Architecture | None) -> tuple[str, str]:
    """Depends only on this configuration, so a trial runs the same way in any sweep."""
    device = "cpu" if config.launcher else config.device  # a cluster's job looks for itself
    wants_gpu = config.device.startswith("cuda")
    if device.startswith("cuda") and not any(gpu == device or device == "cuda" for gpu in gpus()):
        found = f"torch sees only {', '.join(gpus())}" if gpus() else "torch sees no CUDA GPU"
        raise UserError(f"device={device}: {found}. Use device=cpu or device=auto.")
    if net is None or not isinstance(config.algo, schema.Network):
        return "compiled", "cpu"
    if config.backend == "compiled":
        if wants_gpu or not net.is_plain_mlp:
            raise UserError(
                "backend=compiled covers plain dense networks on a CPU: no convolutions, dueling "
                "heads, quantiles, layer normalisation, algo.network or GPU. Use backend=auto."
            )
        return "compiled", "cpu"
    is_heavy = net.parameter_count * config.algo.batch_size > _WORTH_A_GPU
    needs_torch = config.backend == "torch" or not net.is_plain_mlp
    if device == "auto":
        device = "cuda" if (needs_torch or is_heavy) and gpus() else "cpu"
    if device != "cpu" and net.conv and config.algo.mixed_precision is True:
        _check_bfloat16(device)
    return ("torch" if needs_torch or device != "cpu" else "compiled"), device


def _check_bfloat16(device: str) -> None:
    from rlbench.q.torch_device import has_bfloat16

    if not all(has_bfloat16(gpu) for gpu in gpus() if device in ("cuda", gpu)):
        raise UserError("algo.mixed_precision=true needs an Ampere GPU or later. Set it to auto.")


def gpus() -> list[str]:
    from rlbench.q import torch_device

    return torch_device.gpus()
