"""The config files on offer: the built-in ones, and a user's own folder."""

import os
from dataclasses import dataclass
from pathlib import Path

from rlbench.errors import UserError

_PACKAGE = Path(__file__).parent.parent
BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""A wheel carries conf/ inside the package; a checkout has it alongside."""

GROUPS = ("env", "algo", "reward", "experiment")


@dataclass(frozen=True)
class Catalogue:
    own: Path | None = None

    @classmethod
    def of(cls, folder: str | os.PathLike[str] | None) -> "Catalogue":
        return cls(None if folder is None else Path(folder))

    def __post_init__(self) -> None:
        if self.own is None or self.own.resolve() == BUILT_IN.resolve():
            return
        if not self.own.is_dir():
            raise UserError(f"--config-dir {self.own}: there is no such folder.")
        for file in self.own.rglob("*.yaml"):
            if (BUILT_IN / file.relative_to(self.own)).exists():
                raise UserError(
                    f"{file} would be hidden by the built-in config of that name. Rename it."
                )

    @property
    def folders(self) -> list[Path]:
        return [BUILT_IN] if self.own is None else [BUILT_IN, self.own]

    def is_group(self, key: str) -> bool:
        return key in GROUPS or "/" in key or any((f / key).is_dir() for f in self.folders if key)

    def options(self, group: str) -> dict[str, Path]:
        files = (file for folder in self.folders for file in (folder / group).glob("*.yaml"))
        return {file.stem: file for file in sorted(files)}

    def summaries(self, group: str) -> dict[str, str]:
        """Each option's first comment."""
        found = {}
        for name, file in self.options(group).items():
            lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            comments = (
                line[2:] for line in lines if line.startswith("# ") and "@package" not in line
            )
            found[name] = next(comments, "")
        return found
