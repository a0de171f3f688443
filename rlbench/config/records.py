"""Makes an experiment of a config that spells out every setting."""

from pathlib import Path
from typing import Any

from rlbench.config.catalogue import Catalogue
from rlbench.config.schema import ABOUT_CLAIMS, Config
from rlbench.config.validation import validate

_OF_THAT_STUDY = ("out", "launcher", "sweep", "workers", "terms", *ABOUT_CLAIMS)


def is_stored(tree: dict[str, Any]) -> bool:
    """Whether it is one of the copies in a study's configs/."""
    return "defaults" not in tree and tree.keys() >= {"env", "algo", "checkpoint", "reproduce"}


def to_run_again(tree: dict[str, Any], file: Path) -> dict[str, Any]:
    """An older study's missing keys get the values that it ran with, not today's defaults."""
    if name := tree["env"].get("file"):
        tree["env"]["file"] = str(file.parent.parent / name)
    listed = {"hydra": tree.pop("hydra")} if "hydra" in tree else {}
    whole = (config := validate(tree)).model_dump(mode="json")
    kept = {key: value for key, value in whole.items() if key not in _OF_THAT_STUDY}
    return {"defaults": defaults(groups_for(config)), **kept, **listed}


def groups_for(config: Config) -> dict[str, str]:
    """Built-in options that have this config's keys, so that it needs none of its user's files."""
    algo, reward = config.algo.name, config.reward.name
    if algo not in Catalogue().options("algo"):
        algo = getattr(config.algo, "usual_option", algo)
    reward = reward if reward in Catalogue().options("reward") else "default"
    return {"env": config.env.name, "algo": algo, "reward": reward}


def defaults(groups: dict[str, str]) -> list[dict[str, str]]:
    return [{f"override /{group}": option} for group, option in groups.items()]
