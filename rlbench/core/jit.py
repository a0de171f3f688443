"""The glue that lets one piece of Python run compiled, or interpreted around foreign parts.

Parts are named tuples of arrays, with methods. A function marked `compiled` always runs as
machine code. One marked `compiled_if_possible` does too, unless an argument is `Foreign` (a torch
network, a Gymnasium environment): Python then runs its body, and each call in it decides anew.
Compiled code has no reference counting, so it can neither allocate nor return arrays.
"""

import contextlib
import functools
import gc
import inspect
import threading
import time
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numba.extending import (
    intrinsic,
    models,
    overload,
    overload_method,
    register_model,
    typeof_impl,
)

from rlbench.core.cache import Cache
from rlbench.core.inner_code import KERNELS, Pipeline

type Array = np.ndarray[Any, Any]
type Record = Any
"""One element of a structured array, whose fields compiled code reads as attributes."""
type Extent = int | tuple[tuple[()], ...]
"""A loop's length: an int, or a tuple of that length, which makes it a compile-time constant."""

Field = TypeVar("Field")
Common = Annotated[Field, "common"]
"""Marks a part's field that all trials read and none writes. Others have an axis for the trial."""
Scratch = Annotated[Field, "scratch"]
"""Marks one that trials use in turn on a CPU. On a GPU, each gets a copy."""
Bulky = Annotated[Field, "bulky"]
"""Marks one that starts as zeros, and that a step touches little of. A GPU moves it sparingly."""


_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = {**_OPTIONS, "forceinline": True, "pipeline_class": Pipeline}
_thread = threading.local()


class Foreign:
    """Marks a part that compiled code can't call."""


@contextlib.contextmanager
def _off_the_clock() -> Iterator[None]:
    before, began = getattr(_thread, "compiling", 0), time.perf_counter()
    try:
        yield
    finally:
        _thread.compiling = before + time.perf_counter() - began


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Most of what the compiler makes stays in use, so looking for garbage only slows it down."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Dispatcher(CPUDispatcher):
    def _compile_for_args(self, *args: Any) -> Any:
        with _off_the_clock(), _without_collecting():
            return super()._compile_for_args(*args)


def run_time() -> float:
    """A clock in seconds that stands still while this thread waits for the compiler."""
    return time.perf_counter() - getattr(_thread, "compiling", 0)


def dispatcher_of(function: Callable[..., Any], **options: Any) -> Callable[[], Any]:
    """It is made when first asked for, since most commands call few of the functions."""

    @functools.cache
    @_off_the_clock()
    def dispatcher() -> Any:
        made = _Dispatcher(
            function,
            targetoptions={"nopython": True, "nogil": True, **_OPTIONS, **options},
        )
        try:
            made._cache = Cache(function)
        except RuntimeError:  # nowhere to write: compile on every start
            pass
        return made

    return dispatcher


def _compile[Function: Callable[..., Any]](
    function: Function, *, inline: bool, may_interpret: bool, for_teams: Function | None = None
) -> Function:
    dispatcher = dispatcher_of(function)

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        if may_interpret:
            for arg in args:
                if isinstance(arg, Foreign):
                    return function(*args)
        return dispatcher()(*args)

    if not inline:
        KERNELS.add(function)
    overload(call, strict=False, jit_options=_INNER)(
        lambda *args: for_teams if for_teams and args[0] != numba.types.none else function
    )
    return cast(Function, call)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    return _compile(function, inline=True, may_interpret=False)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for a body that is large, or whose loop needs all the registers."""
    return _compile(function, inline=False, may_interpret=False)


def kernel_or[Function: Callable[..., Any]](for_teams: Any) -> Callable[[Function], Function]:
    """A `kernel` whose first argument is a team, or None. A team runs `for_teams` instead."""
    return functools.partial(_compile, inline=False, may_interpret=False, for_teams=for_teams)


def compiled_if_possible[Function: Callable[..., Any]](function: Function) -> Function:
    return _compile(function, inline=True, may_interpret=True)


def kernel_if_possible[Function: Callable[..., Any]](function: Function) -> Function:
    return _compile(function, inline=False, may_interpret=True)


def compiled_with_caller[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that returns arrays or parts, which machine code can't hand to Python."""
    overload(function, strict=False, jit_options=_INNER)(lambda *args: function)
    return function


def method_of_caller[Function: Callable[..., Any]](function: Function) -> Function:
    """A part's method that is compiled for compiled callers, and interpreted for Python."""
    return cast(
        Function, functools.wraps(function)(lambda *args, **named: function(*args, **named))
    )


def is_for_gpu(builder: Any) -> bool:
    """Whether an intrinsic's code is being written for a GPU."""
    return builder.module.triple.startswith("nvptx")


class _Part(numba.types.NamedTuple):
    """A type of its own, so that our methods don't hide the fields of other named tuples."""


register_model(_Part)(models.TupleModel)


def part[Class: type](cls: Class) -> Class:
    """Lets compiled code call a named tuple's compiled methods."""
    typeof_impl.register(cls, lambda value, c: _Part([typeof_impl(v, c) for v in value], cls))
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and hasattr(member, "__wrapped__"):
            _expose_method(name, _parameters(member))
    return cls


def maker(cls: type) -> Callable[..., Any]:
    """Makes a part in compiled code too, where calling its class would give a plain tuple."""

    @intrinsic
    def as_part(typing: Any, fields: Any) -> Any:
        return _Part(list(fields), cls)(fields), lambda context, builder, signature, args: args[0]

    def make(*fields: Any) -> Any:
        return cls(*fields)

    overload(make, strict=False, jit_options=_INNER)(
        lambda *fields: lambda *fields: as_part(fields)
    )
    return make


def _parameters(function: Callable[..., Any]) -> tuple[inspect.Parameter, ...]:
    each = inspect.signature(function).parameters.values()
    return tuple(parameter.replace(annotation=parameter.empty) for parameter in each)


@functools.cache
def _expose_method(name: str, parameters: tuple[inspect.Parameter, ...]) -> None:
    """Methods that share a name must share their parameters' names too."""

    def find(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(getattr(self.instance_class, name, None), "__wrapped__", None)

    cast(Any, find).__signature__ = inspect.Signature(parameters)
    overload_method(_Part, name, strict=False, jit_options=_INNER)(find)


def fixed(length: int) -> Extent:
    return ((),) * length


def extent(length: int) -> Extent:
    """Loops of length one vanish from the machine code; all other lengths share one version."""
    return fixed(1) if length == 1 else length


def size(length: Extent) -> int:
    return length if isinstance(length, int) else len(length)


@overload(size, jit_options=_INNER)
def _size(length):  # type: ignore[no-untyped-def]  # Numba compares annotations with the lambda's
    if isinstance(length, numba.types.Integer):
        return lambda length: length
    count = len(length)
    return lambda length: count
