"""Writes docs/configuration.md from the files under conf/ and their comments."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs" / "configuration.md"
ENVS = ("maze", "taxi", "cliff", "windy", "frozenlake", "bias", "fruit", "cartpole", "snake")
ENVS += ("atari", "gym", "own", "mdp")
SECTIONS = [
    ("Every study", "config", ""),
    ("Every learner", "algo/shared/learner", "algo."),
    ("Tables", "algo/family/table", "algo."),
    ("monte_carlo", "algo/shared/monte_carlo", "algo."),
    ("dyna_q", "algo/shared/dyna", "algo."),
    ("Every network", "algo/shared/network", "algo."),
    ("dqn, ddqn and rainbow", "algo/family/replay", "algo."),
    ("pqn", "algo/family/rollout", "algo."),
    ("hra", "algo/family/hybrid", "algo."),
    ("Planners", "algo/family/planner", "algo."),
    ("Reward schemes", "reward/default", "reward."),
    *((f"env={env}", f"env/{env}", "env.") for env in ENVS),
    ("Searches", "tune", ""),
    ("Either submitit launcher", "hydra/launcher/submitit_local", "hydra.launcher."),
    ("Slurm", "hydra/launcher/submitit_slurm", "hydra.launcher."),
]
INTRODUCTION = """# Configuration

`env=`, `algo=`, `reward=` and `experiment=` each choose a file under [conf/](../conf). Every other
`key=value` changes one of the settings below.

These are the general defaults. Tuned values under [conf/preset/](../conf/preset) replace them for
each pair of environment and algorithm, your own files and an experiment replace both, and the
command line wins.
`rlbench train env=cartpole algo=ddqn --cfg job` prints the result.

scripts/config_reference.py writes this page, and the tests check it against the schema.
"""


def settings(file: Path, prefix: str) -> Iterator[tuple[str, str, str]]:
    """Each key with its default and its comment. A key that only sets a default has no comment."""
    path: list[str] = []
    for line in file.read_text(encoding="utf-8").partition("\nhydra:")[0].splitlines():
        if found := re.fullmatch(r"( *)(\w+): ?(.*?)(?:  ?# (.*))?", line):
            indent, name, value, comment = found.groups("")
            path[len(indent) // 2 :] = [name]
            if name != "defaults" and (comment or (value and name not in ("name", "family"))):
                yield prefix + ".".join(path), value, comment


def page() -> str:
    lines = [INTRODUCTION]
    for title, name, prefix in SECTIONS:
        lines.append(f"## {title}\n\n| Key | Default | Meaning |\n|---|---|---|")
        for key, value, comment in settings(ROOT / "conf" / f"{name}.yaml", prefix):
            lines.append(f"| `{key}` | {value and f'`{value}`'} | {comment} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
