"""Finds the functions that a config names as module:function."""

import importlib
import inspect
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rlbench.errors import UserError, suggest


def allow_local_modules() -> None:
    """Last on the path, so that a stray file there can't stand in for a library."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def load_function(key: str, reference: str, parameters: Sequence[str]) -> Callable[..., Any]:
    allow_local_modules()
    name, _, attribute = reference.partition(":")
    try:
        module = importlib.import_module(name)
    except Exception as error:  # the user's own code may raise anything
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise UserError(f"{key}={reference}: can't import {name} ({cause}).") from error
    function = getattr(module, attribute, None)
    if not callable(function):
        others = [n for n, value in vars(module).items() if callable(value)]
        hint = suggest(attribute, others) if others else ""
        raise UserError(f"{key}={reference}: {name} has no function {attribute}. {hint}".strip())
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise UserError(f"{key}={reference} should take ({', '.join(parameters)}).") from None
    return function
