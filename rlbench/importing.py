"""Finds the functions that a config names as module:function."""

import importlib
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from rlbench.errors import UserError, suggest


def allow_local_modules() -> None:
    """Last on the path, so that a stray file there can't stand in for a library."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def load_module(key: str, reference: str) -> ModuleType:
    allow_local_modules()
    name = reference.partition(":")[0]
    try:
        return importlib.import_module(name)
    except Exception as error:  # the user's own code may raise anything
        hint = " Leave out the .py." * name.endswith(".py")
        raise UserError(
            f"{key}={reference}: can't import {name} ({cause_of(error)}).{hint}"
        ) from error


def cause_of(error: BaseException) -> str:
    """In one line, with the place in the user's own code if it is there."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if is_users(f.filename)][-1:]
    place = "".join(f", at line {f.lineno} of {Path(f.filename).name}" for f in own)
    return " ".join(f"{type(error).__name__}: {error}{place}".split())


def is_installed(file: Path) -> bool:
    is_standard = file.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or bool({"site-packages", "dist-packages"} & set(file.parts))


def is_users(file: str) -> bool:
    is_ours = Path(file).is_relative_to(Path(__file__).parent)
    return not (is_ours or is_installed(Path(file)) or file.startswith("<frozen"))


def load_function(
    key: str, reference: str, parameters: Sequence[str] | None = None
) -> Callable[..., Any]:
    module, (name, _, attribute) = load_module(key, reference), reference.partition(":")
    function = getattr(module, attribute, None)
    if not callable(function):
        others = [n for n, value in vars(module).items() if callable(value)]
        hint = suggest(attribute, others) if others else ""
        raise UserError(f"{key}={reference}: {name} has no function {attribute}. {hint}".strip())
    try:
        if parameters is not None:
            inspect.signature(function).bind(*parameters)
    except TypeError:
        raise UserError(f"{key}={reference} should take ({', '.join(parameters or ())}).") from None
    return function
