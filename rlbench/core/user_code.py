"""Hands a user's function to a compiler, with the helpers that it calls."""

import linecache
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

Function = Callable[..., Any]

_LIBRARIES = {"numpy", "numba", "rlbench", *sys.stdlib_module_names} - {"__main__"}


def _helpers(function: Any) -> dict[str, FunctionType]:
    """The user's own functions among the globals that it names."""

    def names(code: CodeType) -> Iterator[str]:
        yield from code.co_names
        for inner in code.co_consts:
            yield from names(inner) if isinstance(inner, CodeType) else ()

    named = {name: function.__globals__.get(name) for name in names(function.__code__)}
    plain = {name: getattr(value, "py_func", value) for name, value in named.items()}
    return {
        name: value
        for name, value in plain.items()
        if isinstance(value, FunctionType) and value.__module__.partition(".")[0] not in _LIBRARIES
    }


def jitted(function: Any, jit: Function, done: dict[Any, Any] | None = None) -> Any:
    function, done = getattr(function, "py_func", function), {} if done is None else done
    if function not in done:
        namespace = dict(function.__globals__)
        copy = FunctionType(
            function.__code__, namespace, None, function.__defaults__, function.__closure__
        )
        done[function] = jit(copy)
        namespace |= {
            name: jitted(helper, jit, done) for name, helper in _helpers(function).items()
        }
    return done[function]


def source_lines(function: Any) -> list[tuple[str, int]]:
    """The file and number of each line of it, and of its helpers."""
    found = [getattr(function, "py_func", function)]
    found = [each for each in found if isinstance(each, FunctionType)]
    for each in found:
        found += [helper for helper in _helpers(each).values() if helper not in found]
    return [
        (code.co_filename, line)
        for code in (each.__code__ for each in found)
        for line in sorted({code.co_firstlineno, *(n for *_, n in code.co_lines() if n)})
        if linecache.getline(code.co_filename, line)
    ]


def quoted(file: str, line: int) -> str:
    return f"line {line} of {Path(file).name}: {linecache.getline(file, line).strip()}"


def stopping_place(function: Any, error: Exception) -> str:
    """The compiler's message names the innermost line first."""
    lines = {(Path(file).name, str(line)): (file, line) for file, line in source_lines(function)}
    for place in re.findall(r'([^\s"/\\]+)(?:", line | \(|:)(\d+)', str(error)):
        if place in lines:
            return f"The compiler stopped at {quoted(*lines[place])}"
    return "The compiler didn't say at which line it stopped."
