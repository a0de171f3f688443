"""Lets compiled code call a Python function, for little more than Python itself would take."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def call_python(typing: Any, address: Any, number: Any) -> Any:
    """Calls the object with this `id` on an integer, for a float. Its errors travel up as usual."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        result = cgutils.alloca_once(builder, python.double)
        lock = python.gil_ensure()
        argument = python.long_from_longlong(args[1])
        returned = python.call_function_objargs(builder.inttoptr(args[0], python.pyobj), [argument])
        python.decref(argument)
        with builder.if_then(cgutils.is_not_null(builder, returned), likely=True):
            builder.store(python.float_as_double(returned), result)
            python.decref(returned)
        has_failed = python.c_api_error()
        python.gil_release(lock)
        with builder.if_then(has_failed, likely=False):
            context.call_conv.return_exc(builder)
        return builder.load(result)

    return types.float64(types.int64, types.int64), generate
