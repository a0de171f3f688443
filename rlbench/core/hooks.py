"""Users' own reward functions and target rules, which the loop calls by address.

One that Numba can compile becomes machine code; any other is called back through the interpreter.
Either way the loop is the same, so editing such a function never recompiles it.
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
from numba.extending import intrinsic

Function = Callable[..., Any]
_thread = threading.local()


@intrinsic
def call(typing: Any, address: Any, first: Any, second: Any, x: Any, i: Any, j: Any) -> Any:
    """Calls a hook with the data of two arrays, a float and two integers."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = zip((first, second), args[1:3], strict=True)
        data = [context.make_array(kind)(context, builder, value).data for kind, value in arrays]
        given = [*data, *args[3:]]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in given])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), given)

    return types.float64(
        types.intp, first, second, types.float64, types.int64, types.int64
    ), generate


class Hook(NamedTuple):
    address: int
    is_compiled: bool
    code: tuple[object, ...]  # the address is good only while this lives


@functools.lru_cache(64)
def reward_hook(function: Function, dtype: np.dtype, shape: tuple[int, ...]) -> Hook:
    """`shape` is an observation's: empty for a state's number."""
    flat = shape or (1,)

    def with_arrays(own: Function) -> Function:
        def adapted(before: Any, after: Any, reward: float, action: int, ended: int) -> float:
            now, then = numba.carray(before, flat).copy(), numba.carray(after, flat).copy()
            return float(own(now, action, reward, then, ended != 0))

        return adapted

    def with_states(own: Function) -> Function:
        def adapted(before: Any, after: Any, reward: float, action: int, ended: int) -> float:
            return float(own(_whole(before[0]), action, reward, _whole(after[0]), ended != 0))

        return adapted

    return _link(function, with_arrays if shape else with_states, dtype)


_whole = np.int64  # Numba's `int` would leave a number unsigned


@functools.lru_cache(64)
def rule_hook(function: Function, dtype: np.dtype, actions: int, heads: int) -> Hook:
    def adapt(own: Function) -> Function:
        def adapted(online: Any, target: Any, epsilon: float, head: int, _: int) -> float:
            first = numba.carray(online, (actions, heads))[:, head].copy()
            second = numba.carray(target, (actions, heads))[:, head].copy()
            return float(own(first, second, epsilon))

        return adapted

    return _link(function, adapt, dtype)


def forget() -> None:
    """Compiling froze the functions' globals, which may have changed since the last study."""
    reward_hook.cache_clear()
    rule_hook.cache_clear()


def _link(function: Function, adapt: Callable[[Function], Function], dtype: np.dtype) -> Hook:
    plain = adapt(function)
    pointer, whole = ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype)), ctypes.c_int64

    @ctypes.CFUNCTYPE(ctypes.c_double, pointer, pointer, ctypes.c_double, whole, whole)
    def interpreted(*args: Any) -> float:
        try:
            return plain(*args)
        except Exception as error:  # it can't travel up through machine code
            vars(_thread).setdefault("error", error)
            return np.nan

    def guarded(first: Any, second: Any, x: float, i: int, j: int) -> float:
        try:
            return fast(first, second, x, i, j)
        except Exception:  # Python gives the real error, with its traceback
            return interpreted(first, second, x, i, j)

    array = types.CPointer(numba.from_dtype(dtype))
    signature = types.float64(array, array, types.float64, types.int64, types.int64)
    try:
        with warnings.catch_warnings(action="ignore"):
            own = numba.njit(getattr(function, "py_func", function), boundscheck=True)
            fast = numba.njit(signature)(adapt(own))
            code = numba.cfunc(signature)(guarded)
    except Exception:  # Numba refuses what it can't compile in many ways
        return Hook(ctypes.cast(interpreted, ctypes.c_void_p).value or 0, False, (interpreted,))
    return Hook(code.address, True, (code, interpreted))


@contextlib.contextmanager
def errors_raised() -> Iterator[None]:
    """Raises the first error that a hook met in this thread meanwhile."""
    yield
    if error := vars(_thread).pop("error", None):
        raise error
