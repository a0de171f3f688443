"""AdaStop on the simulated studies that come on stdin: ten stages of 20 seeds, at 5%."""

import json
import sys

import numpy as np
from adastop import MultipleAgentsComparator

STAGE, STAGES = 20, 10


def outcome(scores: np.ndarray, means: list[float]) -> tuple[bool, bool, int]:
    judge = MultipleAgentsComparator(n=STAGE, K=STAGES, B=2000, alpha=0.05, seed=0)
    counts = np.zeros(len(scores), int)
    while not judge.is_finished:
        counts[np.unique(judge.current_comparisons) if counts.any() else ...] += STAGE
        judge.partial_compare({str(i): scores[i, :n] for i, n in enumerate(counts)}, verbose=False)
    leads = [
        pair if decision == "larger" else pair[::-1]
        for pair in np.array(judge.comparisons)
        if (decision := judge.decisions[str(pair)]) in ("larger", "smaller")
    ]
    wins = np.bincount([first for first, _ in leads], minlength=len(scores))
    return any(means[a] <= means[b] for a, b in leads), wins.max() == len(scores) - 1, counts.sum()


question = json.load(sys.stdin)
found = [outcome(np.array(scores), question["means"]) for scores in question["studies"]]
print(json.dumps(np.mean(found, axis=0).tolist()))
