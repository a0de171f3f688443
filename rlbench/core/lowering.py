"""Tells LLVM two things about the package's own compiled code, which Numba can't assume.

No index is negative, so none needs a check for wrapping round. And no memory is used as two types
at once, so a write to one field of a record leaves the others in their registers. This reaches
into Numba, and only saves time: without `Lowering`, the results are the same.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import ir as statements
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


class _Lower(Lower):
    def lower_getitem(self, kind: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(kind, expr, value, index, _unsigned(signature))

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(target, index, value, _unsigned(signature))

    def lower_inst(self, statement: Any) -> None:
        block, before = self.builder.block, len(self.builder.block.instructions)
        super().lower_inst(statement)
        operation, memory = self._access(statement)
        made = [each for each in block.instructions[before:] if isinstance(each, operation)]
        shared = [each for each in made if not _is_local(each.operands[-1])]
        if memory and len(shared) == 1:
            shared[0].set_metadata("tbaa", self._tag(memory))

    def _access(self, statement: Any) -> tuple[Any, str]:
        """Whether it loads or stores, and a name for all the memory that it may touch."""
        if isinstance(statement, statements.SetAttr):
            return ir.StoreInstr, _field(self.typeof(statement.target.name), statement.attr)
        if isinstance(statement, statements.SetItem | statements.StaticSetItem):
            return ir.StoreInstr, _element(self.typeof(statement.target.name))
        value = statement.value if isinstance(statement, statements.Assign) else None
        if isinstance(value, statements.Expr) and value.op == "getattr":
            return ir.LoadInstr, _field(self.typeof(value.value.name), value.attr)
        if isinstance(value, statements.Expr) and value.op in ("getitem", "static_getitem"):
            return ir.LoadInstr, _element(self.typeof(value.value.name))
        return (), ""

    def _tag(self, memory: str) -> Any:
        add, zero = self.module.add_metadata, ir.IntType(64)(0)
        kind = add([memory, add(["rlbench"]), zero])
        return add([kind, kind, zero])


def _field(kind: Any, name: str) -> str:
    return f"{name} of {' '.join(kind.fields)}" if isinstance(kind, types.Record) else ""


def _element(kind: Any) -> str:
    kind = getattr(kind, "array_type", kind)  # `array.flat`
    if not isinstance(kind, types.Array) or not isinstance(kind.dtype, types.Number):
        return ""
    # Integers may be viewed as unsigned ones.
    return f"{type(kind.dtype).__name__}{kind.dtype.bitwidth}"


def _is_local(address: Any) -> bool:
    while isinstance(address, ir.GEPInstr | ir.CastInstr):
        address = address.operands[0]
    return isinstance(address, ir.AllocaInstr)


def _unsigned(signature: Any) -> Any:
    array, index, *value = signature.args
    parts = index.types if isinstance(index, types.BaseTuple) else (index,)
    if not isinstance(array, types.Array) or not all(isinstance(p, types.Integer) for p in parts):
        return signature
    index = types.uintp if parts == (index,) else types.UniTuple(types.uintp, len(parts))
    return signature.replace(args=(array, index, *value))


@register_pass(mutates_CFG=True, analysis_only=False)
class Lowering(NativeLowering):
    _name = "rlbench_lowering"
    lowering_class = _Lower
