"""Builds every kind of kernel for two generations of GPU, and fails if any spills its registers.

It needs the `cuda` extra, but no GPU or driver. Settings given as arguments replace the list.
"""

import contextlib
import dataclasses
import gc
import re
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand
from rlbench.core import block
from rlbench.core.state import Log
from rlbench.gpu.driver import Gpu
from rlbench.gpu.mirror import Plan
from rlbench.trial import own_code
from rlbench.trial.assembly import Assembly, Placement
from rlbench.trial.spec import Trial, specify

sys.path.append(str(Path(__file__).parent.parent / "examples"))

GPUS = Gpu(0, "T4", 75, 40, 64 * 1024), Gpu(0, "H100", 90, 132, 227 * 1024)
KINDS = (  # every environment, Q-function, memory, evaluator and hook
    "env=snake algo.envs=4 algo.replay=prioritised algo.rule=rules:mellowmax",
    "env=cartpole algo.hidden=[12,12,12] algo.batch_size=32 eval.keep=best",
    "env=cartpole algo=pqn algo.layer_norm=false reward.function=rewards:upright eval.keep=last",
    "env=acrobot env.rescale=true algo=rainbow algo.layer_norm=true",
    "env=mountaincar algo.dueling=true",
    "env=maze algo=dqn eval.keep=last",
    "env=taxi eval.keep=best",
    "env=taxi algo.rule=rules:mellowmax",
    "env=maze algo=dyna_q algo.rule=double algo.alpha=1/N algo.exploration=ucb",
    "env=snake algo=monte_carlo",
    "env=mountaincar algo=sarsa algo.trace=0.9 algo.exploration=softmax",
    "env=fruit",
    "env=blackjack",
    "env=own env.module=inventory algo=sarsa",
)


class Kernel(NamedTuple):
    env: str
    job: str
    generation: int
    registers: int
    spilled: int  # bytes


def build(line: str, gpus: Sequence[Gpu] = GPUS) -> list[Kernel]:
    spec = specify(expand([*line.split(), "device=cpu"], Catalogue())[0].config)
    trials, found = [Trial(0, 0, dataclasses.replace(spec, device="cuda"))], []
    with contextlib.ExitStack() as cleanup:
        made, own = Assembly(trials, Placement(), cleanup), own_code.gpu_modules(spec.hooks())
        scoring = made.records, made.parts.q, made.final, Log.of(0)
        for gpu in gpus:
            built = {"train": made.plan(gpu).binary(block.run, made.arguments(made.interim), own)}
            if "eval.keep=best" in line:
                plan = Plan(scoring, (), 1, trials[0].spec.team, gpu)
                built["score"] = plan.binary(block.score, scoring, [])
            for job, (_, report) in built.items():
                [registers] = re.findall(r"Used (\d+) registers", report)
                spilled = max(map(int, re.findall(r"(\d+) bytes spill", report)))
                name = spec.config.env.label
                found.append(Kernel(name, job, gpu.generation, int(registers), spilled))
    return found


def main() -> None:
    lines, spills = [" ".join(sys.argv[1:])] if sys.argv[1:] else KINDS, False
    print(f"{'env':<16}{'kernel':<8}{'GPU':<6}{'registers':>10}{'spilled':>9}  settings")
    with ProcessPoolExecutor(initializer=gc.disable) as pool:
        for line, kernels in zip(lines, pool.map(build, lines), strict=True):
            for env, job, generation, registers, spilled in kernels:
                row = f"{env:<16}{job:<8}sm_{generation:<3}{registers:>10}{spilled:>9}  {line}"
                print(row, flush=True)
                spills |= spilled > 0
    sys.exit("A kernel spills registers." if spills else 0)


if __name__ == "__main__":
    main()
