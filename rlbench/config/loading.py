"""Hydra's loader, taught to read files as people save them and to say which file set each key."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple, cast

import hydra
import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rlbench.config import records
from rlbench.config.catalogue import BUILT_IN, Catalogue
from rlbench.config.trees import flatten
from rlbench.errors import UserError

Tree = dict[str, Any]
ALIAS = "file_at_"


class Layer(NamedTuple):
    """One of the files that a config was merged from."""

    name: str  # such as preset/taxi/table
    is_own: bool
    values: dict[str, Any]  # by full key


class _OwnFiles(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "own"

    def file(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))

    def load_config(self, config_path: str) -> ConfigResult:
        file = self.file(config_path)
        try:
            text = file.read_text(encoding="utf-8-sig")
            config = OmegaConf.create(text)
        except UnicodeDecodeError:
            raise UserError(f"{file} isn't UTF-8 text. Save it as UTF-8.") from None
        except (yaml.YAMLError, AssertionError) as error:
            cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
            raise UserError(f"{file} isn't a YAML mapping. {cause}".strip()) from None
        if isinstance(config, DictConfig) and records.is_stored(tree := plain(config)):
            config = OmegaConf.create(records.to_run_again(tree, file))
        # Hydra would overlook a header below `---`, and these groups make sense only with one.
        header = re.search(r"^#\s*@package\s+(\S+)", text, re.MULTILINE)
        usual = "_global_" if config_path.startswith(("experiment/", "preset/")) else None
        package = header[1] if header else usual
        return ConfigResult(self.provider, f"own://{self.path}", config, {"package": package})


def alias_of(file: Path) -> str:
    """An option's name that stands for a path. Hydra would read a path's slashes as groups."""
    return f"{ALIAS}{os.fsencode(file.absolute()).hex()}"


def _aliased(config_path: str) -> Path | None:
    found = re.fullmatch(rf"experiment/{ALIAS}([0-9a-f]+)(\.yaml)?", config_path)
    return Path(os.fsdecode(bytes.fromhex(found[1]))) if found else None


class _NamedFiles(_OwnFiles):
    """Experiments that are given by their paths."""

    @staticmethod
    def scheme() -> str:
        return "named"

    def file(self, config_path: str) -> Path:
        return _aliased(config_path) or Path()

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def is_config(self, config_path: str) -> bool:
        return _aliased(config_path) is not None


class Loader(ConfigLoaderImpl):
    def __init__(self, catalogue: Catalogue) -> None:
        hydra.version.setbase("1.3")
        setup_globals()
        search_path = create_config_search_path(str(BUILT_IN))
        if catalogue.own is not None:
            SourcesRegistry.instance().register(_OwnFiles)
            last = SearchPathQuery(provider="schema")
            search_path.prepend("own", f"own://{catalogue.own.resolve()}", last)
        SourcesRegistry.instance().register(_NamedFiles)
        search_path.prepend("own", "named://.", SearchPathQuery(provider="schema"))
        super().__init__(search_path)
        self._layers: list[Layer] = []

    def load(self, lines: list[str]) -> tuple[Tree, list[Layer]]:
        """The config with its interpolations unresolved, and its files in the order of merging."""
        self._layers = []
        return plain(self.load_configuration("config", lines, RunMode.RUN, False)), self._layers

    def _load_single_config(self, default: Any, repo: Any) -> ConfigResult:
        # Hydra would check a file against any plugin's schema of the same name, such as submitit's.
        loaded = self._embed_result_config(repo.load_config(default.config_path), default.package)
        if loaded.provider in ("main", "own"):
            values = dict(flatten(plain(cast(DictConfig, loaded.config))))
            values = {key: value for key, value in values.items() if not key.endswith("defaults")}
            file = _aliased(default.config_path)
            name = f"experiment/{file.stem}" if file else default.config_path
            self._layers.append(Layer(name, loaded.provider == "own", values))
        return loaded


def plain(tree: DictConfig, resolve: bool = False) -> Tree:
    return cast(Tree, OmegaConf.to_container(tree, resolve=resolve, throw_on_missing=resolve))
