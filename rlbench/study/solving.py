"""Runs a planner as a trial. A sweep of the states counts as one episode and one update."""

import numpy as np

from rlbench import planning
from rlbench.config import schema
from rlbench.core.jit import Array, compiled, run_time
from rlbench.core.rules import shape_reward
from rlbench.core.state import EPISODE, RUNNING
from rlbench.study.board import DONE, Board
from rlbench.study.evaluation import exact_score
from rlbench.study.folder import Folder
from rlbench.study.own_code import reward_function
from rlbench.study.settings import reward_scheme
from rlbench.study.trial import History, Trial, counts, store


@compiled
def _shape_rewards(schemes: Array, outcomes: Array) -> None:
    for i in range(len(outcomes)):
        outcomes[i].reward = shape_reward(
            schemes[0], outcomes[i].reward, outcomes[i].ending, 0, 0.0
        )


def solve(trials: list[Trial], folder: Folder, board: Board) -> None:
    """Planning is deterministic, so one run serves all of a configuration's seeds."""
    task, config = trials[0].design.task, trials[0].design.config
    algo = config.algo
    assert isinstance(algo, schema.Planner) and task.model is not None
    model = task.model._replace(outcomes=task.model.outcomes.copy())
    if own := reward_function(config.reward):
        for state, action, which in np.argwhere(model.outcomes["probability"]).tolist():
            outcome = model.outcomes[state, action, which]
            after, ended = int(outcome["state"]), bool(outcome["ending"] != RUNNING)
            outcome["reward"] = float(own(state, action, float(outcome["reward"]), after, ended))
        if not np.isfinite(model.outcomes["reward"]).all():
            raise ValueError(f"{config.reward.function} gave a reward that isn't finite")
    _shape_rewards(reward_scheme(config.reward), model.outcomes.reshape(-1))

    began, history, changes = run_time(), History(), []
    for change, q in planning.PLANNERS[algo.name](model, algo.gamma):
        if board.stopping:
            return
        changes.append(change)
        sweeps = len(changes)
        is_last = not change > algo.tolerance or sweeps == algo.max_sweeps
        is_tested = config.eval.every is not None and sweeps.bit_count() == 1
        if np.isfinite(change) and (is_last or is_tested):
            actions = planning.greedy_actions(model, q)
            score = exact_score(task, actions, config.eval.epsilon)
            history.tests.append((0, sweeps, score["return"], score["length"]))
        if is_last:
            break

    curve = np.zeros(sweeps, EPISODE)
    curve[["reward", "shaped_reward", "epsilon"]], curve["loss"] = np.nan, changes
    history.episodes = [curve]
    result = {**counts(episodes=sweeps, updates=sweeps), "train_seconds": run_time() - began}
    for trial in trials:
        if change <= algo.tolerance:
            weights = {"table": q, "actions": actions}
            store(folder, trial, history, {"status": "finished", **result}, weights, score)
        else:
            error = (
                f"The values didn't settle in {sweeps:,} sweeps. A loop may "
                "pay for ever: lower algo.gamma."
            )
            store(folder, trial, history, {"status": "diverged", **result, "error": error})
        board.rows[trial.number, DONE] = 1
