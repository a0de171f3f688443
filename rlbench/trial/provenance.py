"""What a study's results depend on beside its configs: the user's code, and the libraries."""

import ast
import dis
import hashlib
import importlib.machinery
import importlib.util
import inspect
import platform
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from types import CodeType
from typing import Any

import gymnasium
import numpy as np

from rlbench.config.schema import Config
from rlbench.envs.own.problem import NAMES
from rlbench.errors import UserError
from rlbench.importing import allow_local_modules, is_installed
from rlbench.store.folder import Folder
from rlbench.trial import own_code

_PACKAGES = ("rlbench-q", "numpy", "numba", "torch", "gymnasium", "ale-py", "hydra-core")
_VERSIONED = ("rlbench", "gymnasium", "ale_py")

Fingerprints = dict[str, dict[str, str]]
"""For each setting that names the user's code, a hash of each module that it rests on."""


def versions() -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    return {"python": platform.python_version()} | {n: d.version for n, d in found.items() if d}


def code_settings(config: Config) -> list[str]:
    named = [f"{key}={value}" for key, value in own_code.references(config).items()]
    return named + config.env.code


def fingerprints(configs: Iterable[Config]) -> Fingerprints:
    """Call once the configs have been specified, which imports their code."""
    settings = dict.fromkeys(setting for config in configs for setting in code_settings(config))
    return {setting: found for setting in settings if (found := _fingerprint(setting))}


def check_unchanged(folder: Folder, configs: Iterable[Config]) -> None:
    """For a worker or a cluster's job, which may start long after the command did."""
    now = fingerprints(configs)
    if changes := _changes(folder.manifest.get("code", {}), now, skip="__main__"):
        raise UserError(f"{changes} while the study was running. Put it back, and resume.")


def review(folder: Folder, configs: Iterable[Config], force: bool) -> dict[str, Any]:
    """Before more trials join a study. Returns what its manifest must now say."""
    manifest, now = folder.manifest, fingerprints(configs)
    edits = manifest.get("code_changes", [])
    if changes := _changes(manifest.get("code", {}), now):
        if not force:
            raise UserError(
                f"{changes} since this study began, so old and new trials would be mixed. Put it "
                "back or start a new study; if the results can't have changed, add --force."
            )
        edits = [*edits, changes]
    first = manifest["versions"]
    upgrades = [
        f"{n} {v} (first {first[n]})" for n, v in versions().items() if first.get(n, v) != v
    ]
    notes = [f"Trained after {edit}." for edit in dict.fromkeys(edits)]
    notes += [f"Trained with {', '.join(upgrades)}."] if upgrades else []
    return {"code": manifest.get("code", {}) | now, "code_changes": edits, "note": " ".join(notes)}


def _changes(before: Fingerprints, now: Fingerprints, skip: str | None = None) -> str:
    found = [
        f"{name} (for {setting})"
        for setting, hashes in now.items()
        for name, digest in hashes.items()
        if before.get(setting, {}).get(name, digest) != digest and name.partition(":")[0] != skip
    ]
    return f"the code of {' and '.join(found)} changed" if found else ""


def _fingerprint(setting: str) -> dict[str, str]:
    key, _, reference = setting.partition("=")
    module, _, name = reference.rpartition(":")
    sources: list[Any] = [reference]
    if key == "env.id":
        sources = [module, *_entry_points(name)] if _entry_points(name) else [module and reference]
    elif key == "env.module" and reference == "__main__":
        sources = [f"__main__:{name}" for name in NAMES]
    hashes: dict[str, str] = {}
    for source in filter(None, sources):
        if isinstance(source, str):
            module, _, name = source.partition(":")
            source = getattr(sys.modules["__main__"], name, None) if module == "__main__" else None
        else:
            module, name = getattr(source, "__module__", ""), getattr(source, "__name__", "")
        if module == "__main__":  # a notebook has no file, and a script also holds its commands
            hashes[f"__main__:{name}"] = _hash(repr(list(_behaviour(source, {}))))
        elif module.partition(".")[0] not in _VERSIONED:
            allow_local_modules()
            _hash_module(module, hashes, is_named=True)
    return hashes


def _entry_points(name: str) -> list[Any]:
    specs = gymnasium.registry.values()
    return [s.entry_point for s in specs if name in (s.id, s.id.rpartition("-v")[0])]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _hash_module(name: str, hashes: dict[str, str], is_named: bool = False) -> None:
    """Follows imports as far as the libraries. Comments and layout don't count."""
    file = None if name in hashes or name.partition(".")[0] in _VERSIONED else _source_file(name)
    if file is None or (is_installed(file) and not is_named):
        return
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # an edit in progress
        hashes[name] = "unreadable"
        return
    hashes[name] = _hash(ast.unparse(tree))
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    imports = [name.rpartition(".")[0], *_imports(tree, package)]
    for imported in () if is_installed(file) else filter(None, imports):
        _hash_module(imported, hashes)


def _imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: 1 - node.level or None] if node.level else []
            base = ".".join(filter(None, [*parents, node.module]))
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _source_file(name: str) -> Path | None:
    """Imports nothing."""
    top, *rest = name.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = importlib.machinery.PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _behaviour(thing: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The bytecode and constants of a function or class, and of the globals that it names."""
    for wrapped in ("py_func", "__func__", "fget"):
        thing = getattr(thing, wrapped, thing)
    if isinstance(thing, int | float | str | bytes | np.generic | np.ndarray):
        yield thing.tobytes() if isinstance(thing, np.ndarray) else thing
    elif id(thing) not in seen:
        seen[id(thing)] = thing
        for part in _parts(thing):
            yield from _behaviour(part, seen)


def _parts(thing: Any) -> Iterable[Any]:
    if isinstance(thing, dict):
        return thing.items()
    if isinstance(thing, tuple | list | set | frozenset):
        return thing if isinstance(thing, tuple | list) else sorted(thing, key=repr)
    if isinstance(thing, CodeType):
        names = [i.argval for i in dis.get_instructions(thing) if i.opname == "LOAD_GLOBAL"]
        named = map(vars(sys.modules["__main__"]).get, names)
        return thing.co_code, *thing.co_names, *thing.co_consts, *named
    if getattr(thing, "__module__", None) != "__main__":
        return ()
    if inspect.isfunction(thing):
        closure = [cell.cell_contents for cell in thing.__closure__ or ()]
        return thing.__code__, thing.__defaults__, thing.__kwdefaults__, *closure
    if inspect.isclass(thing):
        members = [v for k, v in vars(thing).items() if callable(v) or not k.startswith("__")]
        return *thing.__bases__, *members
    return type(thing), getattr(thing, "__dict__", None)
