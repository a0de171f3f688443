"""Divides trials into jobs that fit the cores, the memory and the GPUs."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlbench.algos import network
from rlbench.errors import UserError
from rlbench.execution import memory_limit
from rlbench.trial.spec import Trial, TrialSpec, by_spec
from rlbench.trial.training import Placement

_USABLE = 0.85  # of free memory
_CPU_POPULATION_BYTES = 2**27  # of networks: larger stacks fall out of the cache and gain nothing
_MOST_EMULATED = 16  # trials in a population whose environments aren't compiled
_JOB_SECONDS = 0.01, 10  # shorter isn't worth its files, and longer would be late in storing
_JOB_TRIALS = 4096


@dataclass(frozen=True)
class Hardware:
    cores: int
    free_bytes: int
    gpu_bytes: dict[str, int]

    @classmethod
    def detect(cls, workers: int | None, devices: set[str], isolated: bool = False) -> "Hardware":
        """`isolated` says that even a lone GPU will be used by another process."""
        import loky

        free = {}
        if devices != {"cpu"}:
            from rlbench.q.torch.device import free_bytes

            wanted = [gpu for gpu in network.gpus() if devices & {"cuda", gpu}]
            if isolated or len(wanted) > 1:
                # Asking opens a CUDA context, which in exclusive mode would lock the worker out.
                with loky.ProcessPoolExecutor(1) as aside:
                    free = dict(zip(wanted, aside.map(free_bytes, wanted), strict=True))
            else:
                free = {gpu: free_bytes(gpu) for gpu in wanted}
        return cls(workers or loky.cpu_count(), memory_limit.free_bytes(), free)


class Job(NamedTuple):
    """What a worker takes at one time. It trains the blocks in turn, and stores them together."""

    blocks: Sequence[Sequence[Trial]]
    place: Placement = Placement()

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


def schedule(trials: Sequence[Trial], hardware: Hardware) -> list[Wave]:
    groups: dict[tuple[bool, bool], list[Trial]] = defaultdict(list)
    for spec, run in by_spec(trials):
        groups[spec.device == "cpu", spec.releases_the_gil] += run
    return [
        _cpu_wave(group, hardware, in_threads) if on_cpu else _gpu_wave(group, hardware)
        for (on_cpu, in_threads), group in groups.items()
    ]


def _alike(trials: Sequence[Trial]) -> list[list[Trial]]:
    """The largest sets of trials that could be one block."""
    found: dict[object, list[Trial]] = defaultdict(list)
    for spec, run in by_spec(trials):
        found[spec.block_key] += run
    return list(found.values())


def _in_turns(alike: list[list[Trial]], workers: int) -> list[Job]:
    """Runs of consecutive trials. They get shorter, so that the workers end together."""
    kinds = {trial.number: kind for kind, same in enumerate(alike) for trial in same}
    specs = [same[0].spec for same in alike]
    most = [_JOB_TRIALS if s.config.algo.ignores_seeds else s.most_in_turns for s in specs]
    trials = sorted(itertools.chain(*alike), key=lambda trial: trial.number)
    elapsed = np.cumsum([0, *itertools.chain(*itertools.starmap(_seconds, by_spec(trials)))])
    jobs, start, total = [], 0, elapsed[-1] / workers
    while start < len(trials):
        share = np.clip(max(total - elapsed[start] / workers, total / 32) / 2, *_JOB_SECONDS)
        until = max(elapsed[start] + share, elapsed[start + 1])
        stop = min(np.searchsorted(elapsed, until, side="right") - 1, start + _JOB_TRIALS)
        by_kind = defaultdict(list)
        for trial in trials[start:stop]:
            by_kind[kinds[trial.number]].append(trial)
        jobs.append(Job([b for kind, same in by_kind.items() for b in _split(same, most[kind], 1)]))
        start = stop
    return jobs


def _seconds(spec: TrialSpec, seeds: list[Trial]) -> list[float]:
    first = spec.seconds
    return [first] + [0 if spec.config.algo.ignores_seeds else first] * (len(seeds) - 1)


def _split(block: list[Trial], most: int, multiple_of: int) -> list[list[Trial]]:
    """Even parts of at most `most` trials, in a number that keeps every worker busy."""
    if not block[0].spec.compiled_env:
        most = min(most, _MOST_EMULATED)
    parts = -(-len(block) // max(1, most))
    parts = min(len(block), -(-parts // multiple_of) * multiple_of)
    cuts = [len(block) * i // parts for i in range(parts + 1)]
    return [block[start:end] for start, end in itertools.pairwise(cuts)]


def _cpu_wave(trials: list[Trial], hardware: Hardware, in_threads: bool) -> Wave:
    alike, room = _alike(trials), int(_USABLE * hardware.free_bytes)
    specs = [same[0].spec for same in alike]
    largest = max(specs, key=lambda spec: spec.total_bytes)
    _require(largest, largest.total_bytes, room, "memory")
    threads = max(spec.config.threads if spec.backend == "torch" else 1 for spec in specs)
    if threads > hardware.cores:
        raise UserError(f"threads={threads} is more than the {hardware.cores} workers. Lower it.")
    workers = max(1, min(hardware.cores // threads, room // largest.total_bytes))
    jobs: list[Job] = []
    for same, spec in zip(alike, specs, strict=True):
        if spec.backend == "torch":
            fitting = room // workers // spec.total_bytes
            most = min(fitting, _CPU_POPULATION_BYTES // spec.footprint.network)
            share = max(1, round(workers * len(same) / len(trials)))
            parts = _split(same, 1 if spec.net and spec.net.conv else most, share)
            jobs += [Job([part]) for part in parts]
    if compiled := [same for same in alike if same[0].spec.backend != "torch"]:
        jobs += _in_turns(compiled, workers)
    workers = min(workers, len(jobs))
    if not in_threads:
        jobs = _with_spare_threads(jobs, hardware.cores // workers - threads)
    is_local = not in_threads and any(spec.needs_this_process for spec, _ in by_spec(trials))
    return Wave(jobs, workers, in_threads or is_local or workers == 1)


def _with_spare_threads(jobs: list[Job], count: int) -> list[Job]:
    return [Job(job.blocks, job.place._replace(spare_threads=count)) for job in jobs]


def _gpu_wave(trials: list[Trial], hardware: Hardware) -> Wave:
    """Each job names its GPU, and a GPU runs one job at a time."""
    load, jobs = dict.fromkeys(hardware.gpu_bytes, 0), []
    host_room = int(_USABLE * hardware.free_bytes) // min(len(load), len(trials))
    for block in _alike(trials):
        spec = block[0].spec
        host, frames, net = spec.footprint
        free = {g: b for g, b in hardware.gpu_bytes.items() if spec.device in ("cuda", g)}
        # A GPU that something else has mostly filled is left alone.
        allowed = [gpu for gpu in free if 2 * free[gpu] >= max(free.values())]
        room = int(_USABLE * min(free[gpu] for gpu in allowed))
        frames_fit = net + frames <= room
        on_gpu = net + frames * frames_fit
        on_host = host + frames * (not frames_fit)
        _require(spec, on_gpu, room, "GPU memory")
        _require(spec, on_host, host_room, "memory")
        for part in _split(block, min(room // on_gpu, host_room // on_host), len(allowed)):
            gpu = min(allowed, key=load.__getitem__)
            load[gpu] += len(part)
            jobs.append(Job([part], Placement(gpu, gpu if frames_fit else "cpu")))
    workers = sum(map(bool, load.values()))
    spare = max(0, hardware.cores // workers - 1)
    return Wave(_with_spare_threads(jobs, spare), workers, workers == 1)


def _require(spec: TrialSpec, needed: int, room: int, kind: str) -> None:
    if needed > room:
        is_replay = spec.footprint.frames and needed > 2 * spec.footprint.network
        fix = "algo.buffer_size" if is_replay else "algo.hidden, algo.batch_size or algo.envs"
        raise UserError(
            f"One trial needs about {needed / 1e9:,.1f} GB of {kind}, and {room / 1e9:,.1f} GB "
            f"can be spared. Lower {fix}."
        )
