"""Users' own reward functions, target rules and dynamics, which the loop calls by address.

One that Numba can compile becomes machine code; any other is called back through the interpreter.
Either way the loop is the same, so editing such a function never recompiles it. A GPU's kernel
calls them by name instead, and they are linked into it.
"""

import contextlib
import ctypes
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlbench.core.jit import is_for_gpu
from rlbench.core.user_code import jitted, stopping_place

Function = Callable[..., Any]
LINK_NAME = "rlbench_own_{}"
_thread = threading.local()


def _caller(kind: str) -> Any:
    def call(typing: Any, own: Any, first: Any, second: Any, x: Any, i: Any, j: Any) -> Any:
        """Calls a trial's hook with the data of two arrays, a float and two integers."""

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            def field(name: str, bits: int) -> Any:
                return cgutils.get_record_member(
                    builder, args[0], own.offset(name), ir.IntType(bits)
                )

            arrays = zip((first, second), args[1:3], strict=True)
            given = [
                *(context.make_array(t)(context, builder, a).data for t, a in arrays),
                *args[3:],
            ]
            if is_for_gpu(builder):
                return _call_by_name(builder, LINK_NAME.format(kind), given, field("failed", 8))
            function = ir.FunctionType(ir.DoubleType(), [value.type for value in given])
            address = builder.load(field(kind, 64))
            return builder.call(builder.inttoptr(address, function.as_pointer()), given)

        return types.float64(own, first, second, types.float64, types.int64, types.int64), generate

    return intrinsic(call)


def _call_by_name(builder: Any, name: str, given: list[Any], failed: Any) -> Any:
    """Numba's functions return a status, and leave their result at their first argument."""
    result, status = cgutils.alloca_once_value(builder, ir.DoubleType()(0)), ir.IntType(32)
    kind = ir.FunctionType(status, [value.type for value in (result, *given)])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    with builder.if_then(cgutils.is_true(builder, builder.call(function, [result, *given]))):
        builder.store(failed.type.pointee(1), failed)
    return builder.load(result)


call_reward, call_rule, call_dynamics = map(_caller, ("reward", "rule", "dynamics"))


class Source(NamedTuple):
    """`adapt(function, guard)` is what the loop calls. `guard` protects the loop's arrays."""

    function: Function
    adapt: Callable[[Function, Function], Function]
    dtype: np.dtype


class Hook(NamedTuple):
    address: int
    obstacle: str  # to compiling it, if there is one
    source: Source
    code: tuple[Any, ...]  # the address is good only while this lives

    @property
    def is_compiled(self) -> bool:
        return not self.obstacle


@functools.lru_cache(64)
def reward_hook(function: Function, dtype: np.dtype, shape: tuple[int, ...]) -> Hook:
    """`shape` is an observation's: empty for a state's number."""
    flat = shape or (1,)

    def with_arrays(own: Function, guard: Function) -> Function:
        def adapted(before: Any, after: Any, reward: float, action: int, ended: int) -> float:
            now, then = guard(numba.carray(before, flat)), guard(numba.carray(after, flat))
            return float(own(now, action, reward, then, ended != 0))

        return adapted

    def with_states(own: Function, guard: Function) -> Function:
        def adapted(before: Any, after: Any, reward: float, action: int, ended: int) -> float:
            return float(own(_whole(before[0]), action, reward, _whole(after[0]), ended != 0))

        return adapted

    return link(Source(function, with_arrays if shape else with_states, dtype))


_whole = np.int64  # Numba's `int` would leave a number unsigned


@functools.lru_cache(64)
def rule_hook(function: Function, dtype: np.dtype, actions: int, heads: int) -> Hook:
    def adapt(own: Function, guard: Function) -> Function:
        def adapted(online: Any, target: Any, epsilon: float, head: int, _: int) -> float:
            first = guard(numba.carray(online, (actions, heads))[:, head])
            second = guard(numba.carray(target, (actions, heads))[:, head])
            return float(own(first, second, epsilon))

        return adapted

    return link(Source(function, adapt, dtype))


def signature(dtype: np.dtype) -> Any:
    array = types.CPointer(numba.from_dtype(dtype))
    return types.float64(array, array, types.float64, types.int64, types.int64)


def link(source: Source) -> Hook:
    function, adapt, dtype = source
    plain = adapt(function, np.copy)
    pointer, whole = ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype)), ctypes.c_int64

    @ctypes.CFUNCTYPE(ctypes.c_double, pointer, pointer, ctypes.c_double, whole, whole)
    def interpreted(*args: Any) -> float:
        try:
            return np.nan if "error" in vars(_thread) else plain(*args)
        except Exception as error:  # it can't travel up through machine code
            vars(_thread).setdefault("error", error)
            return np.nan

    def guarded(first: Any, second: Any, x: float, i: int, j: int) -> float:
        try:
            return fast(first, second, x, i, j)
        except Exception:  # Python gives the real error, with its traceback
            return interpreted(first, second, x, i, j)

    try:
        with warnings.catch_warnings(action="ignore"):
            own = jitted(function, numba.njit(boundscheck=True))
            fast = numba.njit(signature(dtype))(adapt(own, np.copy))
            code = numba.cfunc(signature(dtype))(guarded)
    except Exception as error:  # Numba refuses what it can't compile in many ways
        address = ctypes.cast(interpreted, ctypes.c_void_p).value or 0
        return Hook(address, stopping_place(function, error), source, (interpreted,))
    return Hook(code.address, "", source, (code, interpreted))


@contextlib.contextmanager
def errors_raised() -> Iterator[None]:
    """Raises the first error that a hook met in this thread meanwhile."""
    yield
    if error := vars(_thread).pop("error", None):
        raise error
