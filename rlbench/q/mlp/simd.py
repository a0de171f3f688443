"""Vectors of float32 for compiled code, as wide as this CPU's registers.

Numba's loop vectoriser needs sizes at compile time to do well on small matrices. With explicit
vectors, one compiled kernel serves every layer width and batch size.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

from rlbench.core.jit import is_for_gpu

WIDTH = 16 if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else 8

_INT = ir.IntType(32)
_POINTER = types.CPointer(types.float32)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float32x{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def _address(builder: Any, pointer: Any, offset: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), vector_type.as_pointer())


def _alignment(builder: Any, vector_type: Any) -> int:
    """A GPU moves four floats at once only if they are known to start at a multiple of four."""
    return 4 * vector_type.count if is_for_gpu(builder) else 4


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(picks)), picks)
    return builder.shuffle_vector(first, second, mask)


def _splat(builder: Any, scalar: Any, like: Any) -> Any:
    if scalar.type == like.type:
        return scalar
    first = builder.insert_element(like.type(ir.Undefined), scalar, _INT(0))
    return _shuffle(builder, first, first, [0] * like.type.count)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    signature, name = ir.FunctionType(kind, [kind] * len(vectors)), f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


@intrinsic
def pointer(typing: Any, source: Any, offset: Any) -> Any:
    """The address `offset` elements into an array, or beyond another address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_array = isinstance(source, types.Array)
        start = context.make_array(source)(context, builder, args[0]).data if is_array else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(source.dtype)(source, types.intp), generate


@intrinsic(prefer_literal=True)
def zeros(typing: Any, width: Any) -> Any:
    """A vector whose width is a compile-time constant. It may span several registers."""
    vector = _Vector(width.literal_value)
    return vector(width), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def lanes(typing: Any, team: Any, many: Any) -> Any:
    """Zeros, as many as suit a row. There is one if a team shares the work, or `many` is None."""
    vector = _Vector(16 if team == types.none and many != types.none else 1)
    return vector(team, many), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def width(typing: Any, like: Any) -> Any:
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, like.width)


@intrinsic
def counting(typing: Any, like: Any) -> Any:
    """0, 1, 2, ..."""
    return like(like), lambda context, *_: context.get_value_type(like)(
        [*map(float, range(like.width))]
    )


@intrinsic
def load(typing: Any, like: Any, source: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _address(builder, args[1], args[2], args[0].type),
            align=_alignment(builder, args[0].type),
        )

    return like(like, _POINTER, types.intp), generate


@intrinsic
def load_afresh(typing: Any, like: Any, source: Any, offset: Any) -> Any:
    """For a vector that is stored back with some lanes changed.

    After a plain load, LLVM would store only those lanes, which is very slow with AMD's AVX2.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = builder.load(_address(builder, args[1], args[2], args[0].type), align=4)
        return loaded if is_for_gpu(builder) else _call(builder, "arithmetic.fence", loaded)

    return like(like, _POINTER, types.intp), generate


@intrinsic
def store(typing: Any, vector: Any, destination: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(
            args[0],
            _address(builder, args[1], args[2], args[0].type),
            align=_alignment(builder, args[0].type),
        )

    return types.void(vector, _POINTER, types.intp), generate


def _first_lanes(builder: Any, kind: Any, count: Any) -> Any:
    lanes = ir.VectorType(_INT, kind.count)(list(range(kind.count)))
    return builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(count, _INT), lanes))


@intrinsic
def first(typing: Any, vector: Any, count: Any) -> Any:
    """Keeps `count` lanes, and makes the others zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = args[0].type
        return builder.select(_first_lanes(builder, kind, args[1]), args[0], kind(None))

    return vector(vector, types.intp), generate


def _masked(builder: Any, verb: str, kind: Any, *arguments: Any) -> Any:
    """The last argument is the number of lanes to touch."""
    *given, count = arguments
    mask = _first_lanes(builder, kind, count)
    given += [_INT(1), mask, kind(None)] if verb == "load" else [_INT(1), mask]
    function = ir.FunctionType(kind if verb == "load" else ir.VoidType(), [g.type for g in given])
    name = f"llvm.masked.{verb}.v{kind.count}{kind.element.intrinsic_name}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, function, name), given)


@intrinsic
def load_some(typing: Any, like: Any, source: Any, offset: Any, count: Any) -> Any:
    """Reads at most `count` numbers of any type, and at least one. The other lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(source.dtype), like.width)
        address = _address(builder, args[1], args[2], kind)
        if like.width == 1:
            found = builder.load(address, align=source.dtype.bitwidth // 8)
        else:
            found = _masked(builder, "load", kind, address, args[3])
        return found if kind == args[0].type else builder.uitofp(found, args[0].type)

    return like(like, source, types.intp, types.intp), generate


@intrinsic
def store_some(typing: Any, vector: Any, destination: Any, offset: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(builder, args[1], args[2], args[0].type)
        if vector.width == 1:
            builder.store(args[0], address, align=4)
        else:
            _masked(builder, "store", args[0].type, args[0], address, args[3])

    return types.void(vector, _POINTER, types.intp, types.intp), generate


def _arithmetic(instruction: str) -> Any:
    def operation(typing: Any, vector: Any, other: Any) -> Any:
        """The other is a vector, or a number for every lane."""

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], _splat(builder, args[1], args[0]))

        return vector(vector, other if other == vector else types.float32), generate

    return intrinsic(operation)


add, subtract, multiply = map(_arithmetic, ("fadd", "fsub", "fmul"))


@intrinsic
def where_positive(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", args[0], args[0].type(None)), *args[1:])

    return test(test, test, test), generate


@intrinsic
def nonzero_lanes(typing: Any, vector: Any) -> Any:
    """A bit for each, NaN included. The first lane's is the lowest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_unordered("!=", args[0], args[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.width)), ir.IntType(64))

    return types.int64(vector), generate


def _fused(builder: Any, factor: Any, vector: Any, addend: Any) -> Any:
    operation = "fma" if is_for_gpu(builder) else "fmuladd"  # a CPU may have no fused one
    return _call(builder, operation, _splat(builder, factor, vector), vector, addend)


@intrinsic
def multiply_add(typing: Any, factor: Any, vector: Any, addend: Any) -> Any:
    """factor * vector + addend, where the factor is a float32 or another vector."""
    return vector(factor, vector, vector), lambda _, builder, __, args: _fused(builder, *args)


@intrinsic
def repeated(typing: Any, vector: Any, height: Any) -> Any:
    """A tile: a tuple of vectors, as long as the tuple `height`."""
    tile = types.UniTuple(vector, len(height))
    return tile(vector, height), lambda context, builder, signature, args: context.make_tuple(
        builder, tile, [args[0]] * len(height)
    )


@intrinsic
def numbered(typing: Any, height: Any) -> Any:
    """The tuple 0, 1, 2, ..."""
    picks, numbers = types.UniTuple(types.intp, len(height)), tuple(range(len(height)))
    return picks(height), lambda context, builder, *_: context.get_constant_generic(
        builder, picks, numbers
    )


@intrinsic
def picked(typing: Any, items: Any, first: Any, last: Any, height: Any) -> Any:
    """A tuple of the items from `first` on. Past the `last`, it repeats that one."""
    picks = types.UniTuple(types.intp, len(height))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = [builder.add(args[1], args[1].type(i)) for i in range(len(height))]
        places = [builder.select(builder.icmp_signed("<", p, args[2]), p, args[2]) for p in places]
        found = [builder.load(builder.gep(args[0], [place])) for place in places]
        return context.make_tuple(builder, picks, found)

    return picks(items, types.intp, types.intp, height), generate


@intrinsic
def add_outer(typing: Any, tile: Any, source: Any, rows: Any, stride: Any, vector: Any) -> Any:
    """Adds `source[row * stride] * vector` to each of the tile's vectors."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, places = (cgutils.unpack_tuple(builder, args[i]) for i in (0, 2))
        factors = [builder.load(builder.gep(args[1], [builder.mul(p, args[3])])) for p in places]
        made = [_fused(builder, f, args[4], s) for f, s in zip(factors, sums, strict=True)]
        return context.make_tuple(builder, tile, made)

    return tile(tile, _POINTER, rows, types.intp, vector), generate


@intrinsic
def store_rows(typing: Any, tile: Any, floor: Any, out: Any, rows: Any, stride: Any) -> Any:
    """Stores `at_least(vector, floor)` at each `row * stride`, and returns the sum of those."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, places = (cgutils.unpack_tuple(builder, args[i]) for i in (0, 3))
        sums = [_bounded(builder, "<", each, args[1]) for each in sums]
        for each, place in zip(sums, places, strict=True):
            address = _address(builder, args[2], builder.mul(place, args[4]), each.type)
            builder.store(each, address, align=_alignment(builder, each.type))
        return functools.reduce(builder.fadd, sums)

    return tile.dtype(tile, types.float32, _POINTER, rows, types.intp), generate


def _total(builder: Any, sums: Any) -> Any:
    while half := sums.type.count // 2:
        low, high = ([*range(start, start + half)] for start in (0, half))
        sums = builder.fadd(*(_shuffle(builder, sums, sums, picks) for picks in (low, high)))
    return builder.extract_element(sums, _INT(0))


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    return types.float32(vector), lambda _, builder, __, args: _total(builder, *args)


@intrinsic
def dot(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = range(0, first.width, WIDTH)
        (a, b), *rest = (
            [_shuffle(builder, v, v, [*range(i, i + WIDTH)]) for v in args] for i in starts
        )
        sums = builder.fmul(a, b)
        for a, b in rest:
            sums = _fused(builder, a, b, sums)
        return _total(builder, sums)

    return types.float32(first, first), generate


@intrinsic
def total_in_order(typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        elements = [builder.extract_element(args[0], _INT(i)) for i in range(vector.width)]
        return functools.reduce(builder.fadd, elements)

    return types.float32(vector), generate


def _bounded(builder: Any, beyond: str, vector: Any, bound: Any) -> Any:
    """NaN stays NaN, so divergence shows."""
    bounds = _splat(builder, bound, vector)
    return builder.select(builder.fcmp_ordered(beyond, vector, bounds), bounds, vector)


@intrinsic
def at_least(typing: Any, vector: Any, bound: Any) -> Any:
    return vector(vector, types.float32), lambda _, builder, __, args: _bounded(builder, "<", *args)


@intrinsic
def at_most(typing: Any, vector: Any, bound: Any) -> Any:
    return vector(vector, types.float32), lambda _, builder, __, args: _bounded(builder, ">", *args)


@intrinsic
def transpose_square(
    typing: Any, source: Any, stride: Any, height: Any, out: Any, out_stride: Any, out_height: Any
) -> Any:
    """Transposes WIDTH × WIDTH floats, by swapping the corners of ever larger squares.

    Rows past `height` count as zeros, and those past `out_height` aren't written.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(ir.FloatType(), WIDTH)

        def row(side: Any, number: int) -> tuple[Any, Any]:
            start, step, count = side
            is_there = builder.icmp_signed(">", count, count.type(number))
            place = builder.select(is_there, step.type(number), step.type(0))
            return is_there, _address(builder, start, builder.mul(step, place), kind)

        rows = [
            builder.select(is_there, builder.load(address, align=4), kind(None))
            for is_there, address in (row(args[:3], i) for i in range(WIDTH))
        ]
        for side in (1 << n for n in range(WIDTH.bit_length() - 1)):
            upper = [j + WIDTH - side if j & side else j for j in range(WIDTH)]
            lower = [j + side for j in upper]
            rows = [
                _shuffle(builder, rows[i & ~side], rows[i | side], lower if i & side else upper)
                for i in range(WIDTH)
            ]
        for i in reversed(range(WIDTH)):  # a spare row lands on the first, which comes last
            builder.store(rows[i], row(args[3:], i)[1], align=4)

    sides = _POINTER, types.intp, types.intp
    return types.void(*sides, *sides), generate
