"""Keeps Numba from making machine code for functions that only other compiled functions call.

Each caller links in its callees and compiles them again, so the loop, nine calls deep, would be
optimised and translated nine times over. This reaches into Numba, and only saves time: without
`Pipeline`, the results are the same.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NativeLowering

from rlbench.core.lowering import Lowering

KERNELS: set[object] = set()
"""The functions that aren't copied into their callers."""


class _Library(JITCodeLibrary):
    is_kernel = False

    def add_ir_module(self, module: Any) -> None:
        """With options of its own, a kernel would have each of its callees compiled again."""
        for function in module.functions if self.is_kernel else ():
            if function.blocks and "alwaysinline" in function.attributes:
                function.attributes.remove("alwaysinline")
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Numba would also set up its passes for each function that is only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Once finalised it is asked only to point the machine code at its environment."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class Pipeline(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Library(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        self.state.library.is_kernel = self.state.func_id.func in KERNELS
        (pipeline,) = super().define_pipelines()
        if self.state.func_id.modname.startswith("rlbench."):
            pipeline.passes = [
                (Lowering if step is NativeLowering else step, summary)
                for step, summary in pipeline.passes
            ]
        return [pipeline]
