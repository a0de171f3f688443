"""From Python to a GPU's machine code. No other file knows of numba-cuda.

The first stage is slow, and depends only on the kinds of part. It gives LLVM modules. The second
fills in a block's layout and links in the user's functions. The results of both are cached.
"""

import contextlib
import functools
import json
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from rlbench.core import cache, hooks
from rlbench.core.team import LARGEST_TEAM
from rlbench.core.user_code import jitted, stopping_place
from rlbench.gpu import kernel, substitutes
from rlbench.gpu.driver import OLDEST_GENERATION, GpuError

ENTRY = "rlbench_loop"
_ASSEMBLERS = threading.Semaphore(os.cpu_count() or 1)  # more at once would only take memory


class NotForGpu(Exception):
    def __init__(self, kind: str, function: Callable[..., Any], cause: Exception) -> None:
        super().__init__(
            "Code for a GPU can't make or change arrays or use NumPy's random numbers, and it has "
            f"only part of NumPy. {stopping_place(function, cause)}"
        )
        self.kind, self.__cause__ = kind, cause


class Binary(NamedTuple):
    code: bytes
    report: str  # the assembler's, on registers and spills


def binary(
    function: Callable[..., bool],
    call_type: Any,
    own: Sequence[str],
    layout: Sequence[int],
    generation: int,
) -> Binary:
    """`own` is from `hook_modules`, and `generation` is 90 for sm_90."""
    from cuda.bindings import nvjitlink

    def make() -> bytes:
        texts = modules(function, call_type, own)
        with _ASSEMBLERS:
            return _assemble([_with_layout(text, layout) for text in texts], generation)

    key = _name(function, call_type) + repr((layout, generation, nvjitlink.version()))
    report, _, code = cache.kept("".join([key, *own]), make).partition(b"\0")
    return Binary(code, report.decode())


def modules(function: Callable[..., bool], call_type: Any, own: Sequence[str]) -> list[str]:
    def compile_kernel() -> bytes:
        from numba.cuda import compiler
        from numba.cuda.cudadrv import nvvm

        try:
            with _compiling():
                result = _compile(kernel.kernel_for(function, call_type), kernel.SIGNATURE)
        except Exception as error:
            raise GpuError("these parts can't be compiled for a GPU. Use device=cpu.") from error
        entry = result.library.get_function(result.fndesc.llvm_func_name)
        compiler.kernel_fixup(entry, debug=False)
        nvvm.set_launch_bounds(entry, LARGEST_TEAM)
        return json.dumps(_modules(result, ENTRY)).encode()

    return _linked(json.loads(cache.kept(_name(function, call_type), compile_kernel)), own)


def _name(function: Callable[..., bool], call_type: Any) -> str:
    return f"{function.__qualname__} {call_type} {_version('numba-cuda')} {numba.__version__}"


_version = functools.cache(version)


def hook_modules(sources: Mapping[str, hooks.Source | None]) -> list[str]:
    """What a kernel that calls hooks must be linked with."""
    texts: list[str] = []
    for kind, source in sources.items():
        found = _hook_modules(kind, source) if source else []
        if isinstance(found, NotForGpu):
            raise found
        texts += found
    return texts


def _linked(loop: Sequence[str], own: Sequence[str]) -> list[str]:
    """A kind of hook that the user hasn't given is never called, but it has to be defined."""

    def defined(declaration: re.Match[str]) -> str:
        is_given = any(declaration["name"] in module for module in own)
        return declaration[0] if is_given else f"define internal {declaration[1]} {{ ret i32 0 }}"

    hook = rf'(i32 (?P<name>@"{hooks.LINK_NAME.format("")}\w+").*)$'
    return [
        *(re.sub(f"^declare {hook}", defined, module, flags=re.M) for module in loop),
        # With this linkage, no copy of a hook is left once it has been inlined.
        *(re.sub(f"^define {hook}", r"define linkonce_odr \1", m, flags=re.M) for m in own),
    ]


@functools.lru_cache(64)
def _hook_modules(kind: str, source: hooks.Source) -> Any:
    from numba import cuda
    from numba.cuda.core.callconv import PythonErrorModel, error_models
    from numba.cuda.target import CUDATargetContext

    class Errors(PythonErrorModel):
        """As on a CPU, where the values are NumPy's: x / 0 is infinite, and 1 // 0 is an error."""

        def fp_zero_division(self, builder: Any, words: Any = None, loc: Any = None) -> bool:
            return "integer" in str(words) and super().fp_zero_division(builder, words, loc)

    function = source.function
    try:
        with (
            _compiling(),
            mock.patch.object(CUDATargetContext, "enable_boundscheck", True),
            mock.patch.dict(error_models, numpy=Errors),
        ):
            adapted = source.adapt(jitted(function, cuda.jit(device=True)), _read_only)
            result = _compile(adapted, hooks.signature(source.dtype))
        texts = _modules(result, hooks.LINK_NAME.format(kind))
        _assemble(texts, OLDEST_GENERATION)  # some things are refused only now
    except Exception as error:  # Numba refuses what it can't compile in many ways
        return NotForGpu(kind, function, error)
    return texts


@intrinsic
def _read_only(typing: Any, array: Any) -> Any:
    """A GPU has no memory to copy an array to, so a function that writes to one is refused."""
    return array.copy(readonly=True)(array), lambda context, builder, signature, args: args[0]


def _compile(function: Callable[..., Any], signature: Any) -> Any:
    from numba.cuda import compiler

    generation = divmod(OLDEST_GENERATION, 10)
    return compiler.compile_cuda(function, signature.return_type, signature.args, cc=generation)


def _modules(result: Any, name: str) -> list[str]:
    """Callers come first, since the linker drops a function that nothing has called yet."""
    callees_first = dict.fromkeys([*result.library.linking_libraries, result.library])
    mangled = f'@"{result.fndesc.llvm_func_name}"'
    return [str(each._module).replace(mangled, f'@"{name}"') for each in reversed(callees_first)]


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """numba-cuda asks for the device's generation, though its LLVM modules suit every one."""
    from numba.cuda import dispatcher

    device = SimpleNamespace(compute_capability=divmod(OLDEST_GENERATION, 10))
    with (
        global_compiler_lock,
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(dispatcher, "get_current_device", lambda: device),
    ):
        _fill_gaps()
        yield


@functools.cache
def _fill_gaps() -> None:
    from numba.cuda import extending, libdevice, ufuncs

    # numba-cuda overloads this function as it loads, and NumPy 2.5 has removed it.
    with mock.patch.object(np, "row_stack", lambda tup: None, create=True):
        from numba.cuda.np import arraymath, arrayobj

    def by_way_of(function: Any) -> Any:
        return lambda context, builder, *call: context.compile_internal(builder, function, *call)

    for ufunc, function in (substitutes.UFUNCS | {np.rint: lambda x: libdevice.rint(x)}).items():
        kinds = [loop for loop in ufunc.types if set(loop) <= set("BiIlLfd?->") and loop[0] != "?"]
        ufuncs.ufunc_db().setdefault(ufunc, dict.fromkeys(kinds, by_way_of(function)))
    extending.overload(numba.carray, inline="always")(arrayobj.impl_carray)
    methods = {np.max: [arraymath.npy_max], np.min: [arraymath.npy_min]}
    for function, choose in substitutes.OVERLOADS.items():
        for each in (function, *methods.get(function, ())):
            extending.overload(each)(choose)


def _with_layout(module: str, layout: Sequence[int]) -> str:
    table = f"[{len(layout)} x i64] [{', '.join(f'i64 {word}' for word in layout)}]"
    declared = rf'^(@"{kernel.LAYOUT}" =) external (addrspace.4.) .*$'
    return re.sub(declared, rf"\1 internal \2 constant {table}", module, count=1, flags=re.M)


def _assemble(texts: Sequence[str], generation: int) -> bytes:
    from cuda.bindings import nvjitlink
    from numba.cuda.cudadrv import nvvm

    # Unless they are told to fuse them, a product and a sum round as they do on a CPU.
    ptx = nvvm.compile_ir(list(texts), arch=f"compute_{generation}", opt=3, fma=False)
    options = [f"-arch=sm_{generation}", "-Xptxas=-v", "-verbose"]
    linker = nvjitlink.create(len(options), options)

    def read(name: str) -> bytes:
        found = bytearray(getattr(nvjitlink, f"get_{name}_size")(linker))
        getattr(nvjitlink, f"get_{name}")(linker, found)
        return bytes(found)

    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx, len(ptx), ENTRY)
        nvjitlink.complete(linker)
        return read("info_log").rstrip(b"\0") + b"\0" + read("linked_cubin")
    except nvjitlink.nvJitLinkError as error:
        error.add_note(read("error_log").rstrip(b"\0").decode())
        raise
    finally:
        nvjitlink.destroy(linker)
