"""Finds a study's earlier runs. A copy of a study shares its id, and gets runs of its own."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run

from rlbench import tracking
from rlbench.errors import UserError
from rlbench.store.files import write_text
from rlbench.store.folder import Folder
from rlbench.tracking import store

FOLDER = "rlbench.folder"


def claim_runs(client: MlflowClient, experiment: str, uri: str, folder: Folder) -> list[Run]:
    """A study that has moved keeps its runs, which are told of its new place."""
    by_folder: dict[str, list[Run]] = defaultdict(list)
    for run in _with_its_id(client, experiment, folder):
        by_folder[run.data.tags[FOLDER]].append(run)
    here, trace = str(folder.path), folder.path / ".mlflow"
    was = trace.read_text(encoding="utf-8") if trace.exists() else here
    own = [path for path in by_folder if Path(path).resolve() == folder.path.resolve()]
    former = [was] if was in by_folder else list(by_folder)
    own = own or [path for path in former if not _belong_to_a_twin(Path(path), folder, uri)]
    runs = by_folder[own[0]] if own else []
    with store.turn(uri):
        for run in runs if own[:1] != [here] else ():
            client.set_tag(run.info.run_id, FOLDER, here)
    write_text(trace, here)
    return runs


def _with_its_id(client: MlflowClient, experiment: str, folder: Folder) -> Iterator[Run]:
    query = f"tags.`rlbench.study` = '{int(folder.manifest['id'], 16):032x}'"
    token = None
    while True:
        page = client.search_runs([experiment], query, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _belong_to_a_twin(path: Path, folder: Folder, uri: str) -> bool:
    """The study that logged from there may still be there, or have moved with this one."""
    places = {path, folder.path.with_name(path.name)} - {folder.path}
    return any(_is_a_twin(Folder(place), folder, uri) for place in places)


def _is_a_twin(other: Folder, folder: Folder, uri: str) -> bool:
    """One that logs to this store. If the store was copied too, it has its own."""
    try:
        stored = other.manifest["mlflow"] if other.is_study else None
    except (OSError, UserError):  # someone else's, perhaps
        return True
    if stored is None or other.manifest["id"] != folder.manifest["id"]:
        return False
    ours, theirs = (tracking.find_store(stored, each.path) for each in (folder, other))
    return not (ours == uri != theirs)
