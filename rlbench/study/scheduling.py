"""Divides trials into jobs that fit the cores, the memory and the GPUs."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rlbench.config import schema
from rlbench.errors import UserError
from rlbench.study import memory_limit
from rlbench.study.assembly import population_key
from rlbench.study.design import Design, gpus
from rlbench.study.training import Job
from rlbench.study.trial import Trial

_USABLE = 0.85  # of free memory
_CPU_POPULATION_BYTES = 2**27  # of networks: larger stacks fall out of the cache and gain nothing
_MOST_EMULATED = 16  # trials in a population whose environments aren't compiled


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
            from rlbench.q.torch_device import free_bytes

            wanted = [gpu for gpu in gpus() if devices & {"cuda", gpu}]
            if isolated or len(wanted) > 1:
                # Asking opens a CUDA context, which in exclusive mode would lock the worker out.
                with loky.ProcessPoolExecutor(1) as aside:
                    free = dict(zip(wanted, aside.map(free_bytes, wanted), strict=True))
            else:
                free = {gpu: free_bytes(gpu) for gpu in wanted}
        return cls(workers or loky.cpu_count(), memory_limit.free_bytes(), free)


@dataclass(frozen=True)
class Wave:
    """Jobs that share a pool of workers. Waves run one after another."""

    jobs: list[Job]
    workers: int
    in_threads: bool


def schedule(trials: Sequence[Trial], hardware: Hardware) -> list[Wave]:
    groups: dict[tuple[bool, bool], list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[trial.design.device == "cpu", trial.design.releases_the_gil].append(trial)
    return [
        _cpu_wave(group, hardware, in_threads) if on_cpu else _gpu_wave(group, hardware)
        for (on_cpu, in_threads), group in groups.items()
    ]


def _blocks(trials: Sequence[Trial]) -> list[list[Trial]]:
    """The largest sets of trials that could run as one job."""
    blocks: dict[object, list[Trial]] = defaultdict(list)
    for _, same in itertools.groupby(trials, lambda trial: id(trial.design)):
        seeds = list(same)
        design = seeds[0].design
        if design.backend == "torch":
            blocks[population_key(design)] += seeds
        elif isinstance(design.config.algo, schema.Planner):
            blocks[seeds[0].number] = seeds
        else:
            blocks |= {trial.number: [trial] for trial in seeds}
    return list(blocks.values())


def _split(block: list[Trial], most: int, multiple_of: int) -> list[list[Trial]]:
    """Even parts of at most `most` trials, in a number that keeps every worker busy."""
    if not block[0].design.compiled_env:
        most = min(most, _MOST_EMULATED)
    parts = -(-len(block) // max(1, most))
    parts = min(len(block), -(-parts // multiple_of) * multiple_of)
    cuts = [len(block) * i // parts for i in range(parts + 1)]
    return [block[start:end] for start, end in itertools.pairwise(cuts)]


def _cpu_wave(trials: list[Trial], hardware: Hardware, in_threads: bool) -> Wave:
    blocks, room = _blocks(trials), int(_USABLE * hardware.free_bytes)
    designs = [block[0].design for block in blocks]
    largest = max(designs, key=lambda design: design.total_bytes)
    _require(largest, largest.total_bytes, room, "memory")
    threads = max(design.config.threads if design.backend == "torch" else 1 for design in designs)
    if threads > hardware.cores:
        raise UserError(f"threads={threads} is more than the {hardware.cores} workers. Lower it.")
    workers = max(1, min(hardware.cores // threads, room // largest.total_bytes))
    jobs: list[Job] = []
    for block, design in zip(blocks, designs, strict=True):
        if design.backend == "torch":
            most = min(
                room // workers // design.total_bytes, _CPU_POPULATION_BYTES // design.network_bytes
            )
            share = max(1, round(workers * len(block) / len(trials)))
            jobs += map(Job, _split(block, 1 if design.net and design.net.conv else most, share))
        else:
            jobs.append(Job(block))
    workers = min(workers, len(jobs))
    spare = hardware.cores // workers - threads
    if not in_threads:
        jobs = [dataclasses.replace(job, spare_threads=spare) for job in jobs]
    is_local = any(design.needs_this_process for design in designs)
    return Wave(jobs, workers, in_threads or is_local or workers == 1)


def _gpu_wave(trials: list[Trial], hardware: Hardware) -> Wave:
    """Each job names its GPU, and a GPU runs one job at a time."""
    load, jobs = dict.fromkeys(hardware.gpu_bytes, 0), []
    host_room = int(_USABLE * hardware.free_bytes) // min(len(load), len(trials))
    for block in _blocks(trials):
        design = block[0].design
        free = {g: b for g, b in hardware.gpu_bytes.items() if design.device in ("cuda", g)}
        # A GPU that something else has mostly filled is left alone.
        allowed = [gpu for gpu in free if 2 * free[gpu] >= max(free.values())]
        room = int(_USABLE * min(free[gpu] for gpu in allowed))
        frames_fit = design.network_bytes + design.frame_bytes <= room
        on_gpu = design.network_bytes + design.frame_bytes * frames_fit
        on_host = design.host_bytes + design.frame_bytes * (not frames_fit)
        _require(design, on_gpu, room, "GPU memory")
        _require(design, on_host, host_room, "memory")
        for part in _split(block, min(room // on_gpu, host_room // on_host), len(allowed)):
            gpu = min(allowed, key=load.__getitem__)
            load[gpu] += len(part)
            jobs.append(Job(part, gpu, gpu if frames_fit else "cpu"))
    workers = sum(map(bool, load.values()))
    spare = max(0, hardware.cores // workers - 1)
    return Wave(
        [dataclasses.replace(job, spare_threads=spare) for job in jobs], workers, workers == 1
    )


def _require(design: Design, needed: int, room: int, kind: str) -> None:
    if needed > room:
        is_replay = design.replay_slots and needed > 2 * design.network_bytes
        fix = "algo.buffer_size" if is_replay else "algo.hidden, algo.batch_size or algo.envs"
        raise UserError(
            f"One trial needs about {needed / 1e9:,.1f} GB of {kind}, and {room / 1e9:,.1f} GB "
            f"can be spared. Lower {fix}."
        )
