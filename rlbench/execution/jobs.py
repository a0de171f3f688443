"""The hardware at hand, the jobs that it is given, and ways to cut trials into them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rlbench.algos import network
from rlbench.errors import UserError
from rlbench.execution import memory_limit
from rlbench.gpu import driver
from rlbench.trial.assembly import Placement
from rlbench.trial.spec import Trial, TrialSpec, by_spec

USABLE = 0.85  # of free memory
_MOST_EMULATED = 16  # trials in a population whose environments aren't compiled


@dataclass(frozen=True)
class Hardware:
    cores: int
    free_bytes: int
    gpu_bytes: dict[str, int]

    @classmethod
    def detect(
        cls, workers: int | None, specs: Iterable[TrialSpec], isolated: bool = False
    ) -> "Hardware":
        """`isolated` says that torch will use even a lone GPU from another process."""
        import loky

        on_gpus = [spec for spec in specs if spec.device != "cpu"]
        in_torch = {spec.device for spec in on_gpus if not spec.loops_on_gpu}
        free = _free_for_torch(in_torch, isolated) if in_torch else {}
        if looping := {spec.device for spec in on_gpus if spec.loops_on_gpu}:
            found = driver.gpus().items()
            free |= {name: gpu.free_bytes() for name, gpu in found if looping & {"cuda", name}}
        return cls(workers or loky.cpu_count(), memory_limit.free_bytes(), free)


def _free_for_torch(devices: set[str], isolated: bool) -> dict[str, int]:
    import loky

    from rlbench.q.torch.device import free_bytes

    wanted = [gpu for gpu in network.gpus() if devices & {"cuda", gpu}]
    if isolated or len(wanted) > 1:
        # Asking opens a CUDA context, which in exclusive mode would lock the worker out.
        with loky.ProcessPoolExecutor(1) as aside:
            return dict(zip(wanted, aside.map(free_bytes, wanted), strict=True))
    return {gpu: free_bytes(gpu) for gpu in wanted}


class Job(NamedTuple):
    """What a worker takes at one time. It trains the blocks in turn, and stores them together."""

    blocks: Sequence[Sequence[Trial]]
    place: Placement = Placement()
    study: int = 0  # which it belongs to, where several train together

    @property
    def trials(self) -> list[Trial]:
        return [trial for block in self.blocks for trial in block]

    @property
    def spec(self) -> TrialSpec:
        return self.blocks[0][0].spec


@dataclass(frozen=True)
class Wave:
    """Jobs that share a pool of workers. Waves run one after another."""

    jobs: list[Job]
    workers: int
    in_threads: bool


def alike(trials: Sequence[Trial]) -> list[list[Trial]]:
    """The largest sets of trials that could be one block."""
    found: dict[object, list[Trial]] = defaultdict(list)
    for spec, run in by_spec(trials):
        found[spec.block_key] += run
    return list(found.values())


def split(block: list[Trial], most: int, multiple_of: int) -> list[list[Trial]]:
    """Even parts of at most `most` trials, in a number that keeps every worker busy."""
    if not block[0].spec.compiled_env:
        most = min(most, _MOST_EMULATED)
    parts = -(-len(block) // max(1, most))
    parts = min(len(block), -(-parts // multiple_of) * multiple_of)
    cuts = [len(block) * i // parts for i in range(parts + 1)]
    return [block[start:end] for start, end in itertools.pairwise(cuts)]


def with_spare_threads(jobs: list[Job], count: int) -> list[Job]:
    return [job._replace(place=job.place._replace(spare_threads=count)) for job in jobs]


def require(spec: TrialSpec, needed: int, room: int, kind: str) -> None:
    if needed > room:
        is_replay = spec.footprint.frames and needed > 2 * spec.footprint.network
        fix = "algo.buffer_size" if is_replay else "algo.hidden, algo.batch_size or algo.envs"
        if not spec.config.algo.has_network:
            sizes = "algo.outcomes", "algo.envs", *["algo.tiles.max_rows"] * spec.encoding.is_tiled
            fix = " or ".join([*filter(spec.config.value_at, sizes), "env.max_steps"])
        raise UserError(
            f"One trial needs about {needed / 1e9:,.1f} GB of {kind}, and {room / 1e9:,.1f} GB "
            f"can be spared. Lower {fix}."
        )
