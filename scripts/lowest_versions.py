"""Prints pip constraints that pin each dependency to the lowest version that we declare."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent

for line in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]:
    name, version = re.fullmatch(r"([\w-]+)(?:\[\w+\])?[>~]=([\d.]+)", line).groups()
    if name != "torch":  # its older builds take several GB
        print(f"{name}=={version}")
print(re.search(r"^torch==.*", (ROOT / "constraints.txt").read_text(), re.MULTILINE)[0])
