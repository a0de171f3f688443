"""The same study at other budgets, each a study's folder under budgets/."""

import os
import re
import shutil
from pathlib import Path

from rlbench.store.files import write_text
from rlbench.store.folder import BUDGETS, CONTENTS, Folder


def side(folder: Folder, name: str) -> Folder:
    return Folder(folder.path / BUDGETS / Path(name).name)


def scratch(folder: Folder, name: str) -> Folder:
    """An empty side, for files that are to change places with the study's."""
    found = side(folder, name)
    shutil.rmtree(found.path, ignore_errors=True)
    found.path.mkdir(parents=True)
    return found


def keep_other_files(old: Folder, new: Folder, own: str) -> None:
    """Whatever a user has put in the folders that are replaced. `own` matches our files' paths."""
    for kind in CONTENTS:
        for file in filter(Path.is_file, (old.path / kind).rglob("*")):
            name = file.relative_to(old.path)
            if not re.fullmatch(rf"{own}|\w+/\..*\.part", name.as_posix()):
                (new.path / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, new.path / name)


def names(folder: Folder) -> list[str]:
    return [file.parent.name for file in (folder.path / BUDGETS).glob("[!.]*/study.json")]


def pending(folder: Folder) -> Folder | None:
    """The extension that a plain resume would go on with."""
    file = folder.path / BUDGETS / "pending"
    found = side(folder, file.read_text()) if file.exists() else None
    return found if found and found.is_study else None


def set_pending(folder: Folder, extension: Folder | None) -> None:
    """An extension that is no longer pending keeps its files, so its budget goes on from them."""
    marker = folder.path / BUDGETS / "pending"
    if extension is None:
        marker.unlink(missing_ok=True)
    else:
        write_text(marker, extension.path.name, durable=True)


def copy(source: Folder, target: Folder) -> None:
    """All but the manifest, which makes it a study."""
    _link(source, target, [*CONTENTS, "inputs"])
    target.make_parts()


def adopt(folder: Folder, new: Folder, old: Folder) -> None:
    """The study takes the files of `new`, and `old` takes the study's."""
    _link(folder, old, ["inputs"])
    folder.exchange(new, old)


def _link(source: Folder, target: Folder, parts: list[str]) -> None:
    """Files are only ever replaced, never edited, so two folders can share them."""

    def link(file: str, copy: str) -> None:
        try:
            os.link(file, copy)
        except OSError:  # not every file system has links
            shutil.copyfile(file, copy)

    shutil.rmtree(target.path, ignore_errors=True)
    target.path.mkdir(parents=True, exist_ok=True)
    for part in filter(Path.is_dir, (source.path / name for name in parts)):
        drafts = shutil.ignore_patterns(".*.part")
        shutil.copytree(part, target.path / part.name, ignore=drafts, copy_function=link)
