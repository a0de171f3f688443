"""Players that don't learn, run as trials so that they rank beside those that do."""

import contextlib

import numpy as np

from rlbench.core.random import Purpose
from rlbench.envs import snake
from rlbench.study.assembly import q_from_weights
from rlbench.study.board import DONE, Board
from rlbench.study.evaluation import make_tester
from rlbench.study.folder import Folder
from rlbench.study.trial import History, Trial, counts, store


def play(trial: Trial, folder: Folder, board: Board) -> None:
    design = trial.design
    if design.config.algo.name == "random":
        weights = {
            "table": np.zeros((*design.encoding.shape, design.actions)),
            "random": np.ones(1),
        }
    else:
        weights = {"table": snake.greedy_player()}
    q = q_from_weights(None, [weights], "compiled")
    with contextlib.closing(make_tester(design, 1, design.config.eval.episodes)) as tester:
        score = tester.test(q, {0: (trial.seed, Purpose.TEST, 0)})[0]
    store(
        folder,
        trial,
        History(),
        {"status": "finished", **counts(), "train_seconds": 0.0},
        weights,
        score,
    )
    board.rows[trial.number, DONE] = 1
