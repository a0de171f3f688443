"""Fast parameter studies of Q-learning and its deep variants."""

import gymnasium

from rlbench.api import (
    compare,
    evaluate,
    export,
    load,
    log,
    play,
    plot,
    resume,
    save_mdp,
    table,
    train,
    tune,
)
from rlbench.errors import StudyWarning, UserError
from rlbench.study.outcome import Interrupted, Search, Study

__all__ = [
    "Interrupted",
    "Search",
    "Study",
    "StudyWarning",
    "UserError",
    "compare",
    "evaluate",
    "export",
    "load",
    "log",
    "play",
    "plot",
    "resume",
    "save_mdp",
    "table",
    "train",
    "tune",
]

gymnasium.register("rlbench/Maze-v0", "rlbench.config.registered:maze")
gymnasium.register("rlbench/Snake-v0", "rlbench.config.registered:snake")
gymnasium.register("rlbench/Fruit-v0", "rlbench.config.registered:fruit")
gymnasium.register("rlbench/MsPacmanObjects-v0", "rlbench.config.registered:pacman")
