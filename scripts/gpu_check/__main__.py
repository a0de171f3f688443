"""Checks a GPU's results against the CPU's, then measures it. It stops within 8 minutes.

When the loop's checks pass, `device=auto` may use this kind of GPU for it from then on.
"""

import argparse
import contextlib
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import loop_path
import speed
import torch_path

from rlbench.errors import UserError
from rlbench.execution import choosing
from rlbench.gpu import driver
from rlbench.gpu.driver import Gpu

PARTS = ("loop", "torch", "speed", "grid", "pacman")
ON_REQUEST = ("teams", "nature")
PACMAN_SECONDS_AROUND = 45  # for starting, and for the last evaluation


def passes(checks: Iterable[tuple[str, float, float]]) -> bool:
    verdicts = []
    for name, found, allowed in checks:
        verdicts.append(found <= allowed)
        print(f"{'ok' if verdicts[-1] else 'FAILED'}: {name} (gap {found:.1e})", flush=True)
    return all(verdicts)


def measure(options: argparse.Namespace, gpu: str | None) -> None:
    """With the name of a GPU that has passed, it also records the speeds for `device=auto`."""
    device, scale, found = options.device, options.scale, {}
    for work in (speed.TABLE, speed.NETWORK):
        trials = max(1, int(work.trials * scale))
        found[work], seconds = speed.steps_a_second(work, trials, device, 5 * scale)
        print(
            f"{trials:,} trials of {work.name}: {found[work]:,.0f} steps/s "
            f"(aim: {work.aim:,.0f}); {seconds:.1f} s for the whole study"
        )
    if gpu:
        paces = [speed.pace(work, device, together, scale) for work, together in found.items()]
        choosing.record_pass(gpu, speed.starting(device), *paces)
        print(f"device=auto may now choose {gpu}. Tables: {paces[0]}; networks: {paces[1]}")
    for work, ours in found.items():
        if best := speed.jax(work, options.peers, device, scale):
            ratio = f"{ours / best[0]:.2f}× JAX's {best[0]:,.0f} steps/s"
            print(f"{work.name}: {ratio}, at {best[1]:,} trials (aim: 2×)")
        else:
            print(f"SKIPPED {work.name} beside JAX, which didn't run on {device}. See --peers.")


def run(part: str, options: argparse.Namespace, gpu: Gpu | None, left: float) -> bool:
    """Says whether the part's comparisons, if it has any, came out right."""
    device, scale = options.device, options.scale
    if part == "loop":
        if gpu:
            choosing.forget_pass()
        loop_path.compile_all([gpu] if gpu else [])
        return passes(loop_path.checks(device, max(2, int(300 * scale))))
    if part == "torch":
        return passes(torch_path.checks(device))
    if part == "speed":
        measure(options, gpu and gpu.name)
    elif part == "grid":
        size = f"seeds={max(1, int(30 * scale))} budget.episodes={max(9, int(800 * scale))}"
        print(f"The thesis's grid, {size}: {speed.grid(device, size):.1f} s (aim: 60)")
    elif part == "pacman":
        torch_path.pacman(device, scale * min(options.pacman, left - PACMAN_SECONDS_AROUND))
    elif part == "teams":
        speed.teams(device, 2 * scale, scale)
    else:
        torch_path.nature_dqn(device, 15 * scale, options.peers)
    return True


def check(options: argparse.Namespace, gpu: Gpu | None) -> bool:
    def time_is_up(number: int, frame: object) -> None:
        raise TimeoutError("The check's time is up.")

    signal.signal(signal.SIGALRM, time_is_up)
    signal.alarm(int(options.seconds))
    began, verdicts = time.monotonic(), {}
    for part in options.parts or PARTS:
        left = options.seconds - (time.monotonic() - began)
        print(f"\n{part}, with {left:.0f} s left", flush=True)
        if left < PACMAN_SECONDS_AROUND + 15:
            print(f"SKIPPED for lack of time. To run it alone: scripts/gpu_check {part}")
            continue
        try:
            is_trusted = part != "speed" or verdicts.get("loop")
            verdicts[part] = run(part, options, gpu if is_trusted else None, left)
        except Exception:  # the other parts may still have something to say
            verdicts[part] = False
            print(f"FAILED: {traceback.format_exc()}")
    print(f"\nIn all: {time.monotonic() - began:.0f} s")
    return all(verdicts.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"{', '.join(PARTS)}; also {', '.join(ON_REQUEST)}"
    )
    parser.add_argument("--device", default="cuda:0", help="cpu rehearses the script itself")
    parser.add_argument("--scale", type=float, default=1, help="of the times and trials measured")
    parser.add_argument(
        "--peers", default=sys.executable, help="a Python whose JAX can use the GPU"
    )
    parser.add_argument("--seconds", type=float, default=465, help="the time for all the parts")
    parser.add_argument("--pacman", type=float, default=180, help="the most seconds it trains for")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, *ON_REQUEST}:
        parser.error(f"there is no part called {unknown.pop()}")
    gpu = None
    if options.device != "cpu":
        try:
            gpu = driver.gpus()[options.device]
        except UserError as error:
            sys.exit(f"Nothing was checked or measured: {error}")
    names = ("numpy", "numba", "numba-cuda", "cuda-bindings", "torch")
    print(
        gpu.name if gpu else "CPU",
        *(f"{name} {metadata.version(name)}" for name in names),
        sep="; ",
    )
    options.peers = Path(options.peers).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        sys.exit(not check(options, gpu))


if __name__ == "__main__":
    main()
