"""Measures how often `seeds=auto` is wrong and what it costs, and compares with other packages."""

import argparse
import json
import subprocess
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from simulation import CASES, MOST_SEEDS, SWEEPS, is_wrong, ranking, staged

from rlbench.analysis import aggregate

PEERS = Path(__file__).parent.parent / "peers"
BESIDE_ADASTOP = {  # and how many studies. It takes minutes over one study of twenty
    "Two alike, normal": 100,
    "Two alike, one failing on 1 seed in 10": 100,
    "Two, 0.5 apart": 100,
    "Five, each 0.5 below the last": 20,
}


def table(*rows: Iterable[object]) -> None:
    head, *body = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    print(head, "|---" * (head.count(" | ") + 1) + "|", *body, "", sep="\n", flush=True)


def outcome(name: str, study: int) -> tuple[bool, bool, int]:
    """Whether it was wrong, whether it named a winner, and its trials."""
    case = (CASES | SWEEPS)[name]
    found = staged(case.draw(study), case.margin)
    return is_wrong(found, case), found.winner is not None, len(found.results)


def outcomes(name: str, studies: int) -> np.ndarray:
    with ProcessPoolExecutor() as pool:
        return np.mean(list(pool.map(partial(outcome, name), range(studies), chunksize=10)), axis=0)


def wins(name: str, seeds: int, study: int) -> bool:
    case = SWEEPS[name]
    counts = np.full(len(case.means), seeds)
    return ranking(case.draw(study), counts, case.margin, is_staged=False).winner == 0


def fixed_seeds(name: str, power: float, studies: int) -> int:
    """The fewest seeds with which a fixed design names the best as often, to within 5."""
    low, high = 10, MOST_SEEDS // 2
    with ProcessPoolExecutor() as pool:
        while high - low > 5:
            middle = (low + high) // 2
            found = pool.map(partial(wins, name, middle), range(studies), chunksize=10)
            low, high = (low, middle) if np.mean(list(found)) >= power else (middle, high)
    return low


def errors(studies: int) -> None:
    rows = ((name, *outcomes(name, studies)) for name in CASES)
    table(["The scores", "Wrong", "Trials"], *([n, f"{w:.1%}", f"{t:,.0f}"] for n, w, _, t in rows))


def costs(studies: int) -> None:
    rows = []
    for name, case in ((name, case) for name, case in SWEEPS.items() if len(case.means) == 20):
        wrong, power, trials = outcomes(name, studies)
        fixed = [len(case.means) * fixed_seeds(name, each, studies) for each in (power, 0.9)]
        costs = (f"{count:,} ({trials / count:.0%})" for count in fixed)
        rows.append([name, f"{wrong:.1%}", f"{power:.1%}", f"{trials:,.0f}", *costs])
    heads = "Wrong", "Names the best", "Trials", "Fixed, as often", "Fixed, 90% of the time"
    table(["The sweep", *heads], *rows)


def ask(python: str, script: str, question: Any) -> Any:
    done = subprocess.run(
        [python, PEERS / script],
        input=json.dumps(question),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def beside_adastop(python: str) -> None:
    rows = []
    for name, studies in BESIDE_ADASTOP.items():
        case = (CASES | SWEEPS)[name]
        scores = [case.draw(study).tolist() for study in range(studies)]
        theirs = ask(python, "adastop_stages.py", {"studies": scores, "means": case.means})
        for who, (wrong, winner, trials) in (
            ("rlbench", outcomes(name, studies)),
            ("AdaStop", theirs),
        ):
            rows.append([name, studies, who, f"{wrong:.1%}", f"{winner:.0%}", f"{trials:,.0f}"])
    table(["The scores", "Studies", "Method", "Wrong", "Names a winner", "Trials"], *rows)


def beside_rliable(python: str) -> None:
    rng = np.random.default_rng(0)
    first, second = (rng.beta([2, 5, 1], b, (30, 3)).round(2) for b in ([2, 1, 3], [3, 1, 3]))
    question = {"first": first.tolist(), "second": second.tolist()}
    theirs = ask(python, "rliable_aggregates.py", question | {"at": aggregate.THRESHOLDS.tolist()})
    draws = aggregate.resampled(first, 0), aggregate.resampled(second, 1)
    rows = []
    for name, function, count in (
        ("iqm", aggregate.interquartile_mean, 1),
        ("improvement", aggregate.probability_of_improvement, 2),
        ("profile", aggregate.profile, 1),
    ):
        value, ends = (
            function(*(first, second)[:count]),
            aggregate.interval(function(*draws[:count])),
        )
        gaps = (
            np.abs(np.squeeze(t) - ours).max()
            for t, ours in zip(theirs[name], (value, ends), strict=True)
        )
        rows.append([name, *(f"{gap:.1g}" for gap in gaps)])
    table(["Measure", "Largest gap in the estimate", "In the interval's ends"], *rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", help="a Python that has adastop and rliable")
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("tables", nargs="*", help="errors, costs, rliable or adastop")
    options = parser.parse_args()
    tables = {
        "errors": partial(errors, options.studies),
        "costs": partial(costs, options.studies // 2),
    }
    if options.peers:
        tables["rliable"] = partial(beside_rliable, options.peers)
        tables["adastop"] = partial(beside_adastop, options.peers)
    for name in options.tables or tables:
        tables[name]()
