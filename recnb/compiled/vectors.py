"""Short vectors that compiled loops keep in registers, which Numba does not do with arrays.

They are plain LLVM vectors, so they compile for any processor. A vector's `width` is a tuple from
`registers`: its length is part of its type, and so is known when the loop is compiled.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

REGISTER_BYTES = 32
LANES = REGISTER_BYTES // 4  # of float32

intrinsic: Any = extending.intrinsic  # its own annotations miscount the arguments


def registers(count: int) -> tuple[int, ...]:
    return (0,) * count


def aligned_zeros(height: int, width: int) -> np.ndarray:
    """A float32 table that starts on a cache line."""
    memory = np.zeros(height * width + 16, dtype=np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: height * width].reshape(height, width)


def padded(values: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """A float32 copy on a cache line, with zeros up to whole registers; and its rows' width."""
    count = -(-values.shape[1] // LANES)
    table = aligned_zeros(len(values), count * LANES)
    table[:, : values.shape[1]] = values
    return table, registers(count)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count, self.lanes = dtype, count, 8 * REGISTER_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        register = ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes)
        super().__init__(manager, vector, ir.ArrayType(register, vector.count))


def _addresses(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> list:
    """Where a vector's registers lie, given a contiguous array and a flat position in it."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    position = context.cast(builder, values[1], signature.args[1], types.intp)
    register = context.get_value_type(vector).element
    first = builder.bitcast(builder.gep(data, [position]), register.as_pointer())
    return [builder.gep(first, [position.type(k)]) for k in range(vector.count)]


def _parts(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> list:
    """The registers of a vector, or of a number repeated to match one."""
    if isinstance(kind, Vector):
        return cgutils.unpack_tuple(builder, value, vector.count)
    blank = context.get_value_type(vector).element(None)
    number = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(blank, number, ir.IntType(32)(0))
    everywhere = ir.VectorType(ir.IntType(32), vector.lanes)(None)
    return [builder.shuffle_vector(first, blank, everywhere)] * vector.count


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    is_register = isinstance(a.type, ir.VectorType)
    name = (
        f"v{a.type.count}{a.type.element.intrinsic_name}" if is_register else a.type.intrinsic_name
    )
    kind = ir.FunctionType(a.type, [a.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.{name}")
    return builder.call(function, [a, b, c])


def _lane_by_lane(operation: Callable, *kinds: Any) -> Any:
    vector = next(kind for kind in kinds if isinstance(kind, Vector))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = (
            _parts(context, builder, *pair, vector) for pair in zip(values, kinds, strict=True)
        )
        results = [operation(builder, *operands) for operands in zip(*parts, strict=True)]
        return cgutils.pack_array(builder, results)

    return vector(*kinds), emit


@intrinsic
def load(_: Any, array: Any, position: Any, width: Any) -> Any:
    """The vector that starts at a flat position of a C-contiguous array. No bounds are checked."""
    vector = Vector(array.dtype, len(width))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature, values, vector)
        return cgutils.pack_array(builder, [builder.load(each, align=1) for each in addresses])

    return (vector(array, position, width), emit) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for k, address in enumerate(_addresses(context, builder, signature, values, vector)):
            builder.store(builder.extract_value(values[2], k), address, align=1)

    fits = array.layout == "C" and array.dtype == vector.dtype
    return (types.none(array, position, vector), emit) if fits else None


@intrinsic
def prefetch(_: Any, array: Any, position: Any, width: Any) -> Any:
    """Ask memory for a vector that will be loaded soon."""
    vector = Vector(array.dtype, len(width))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        options = [cgutils.int32_t(option) for option in (0, 3, 1)]  # to read, keep close, data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for address in _addresses(context, builder, signature, values, vector)[::2]:
            builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *options])

    return types.none(array, position, width), emit


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _lane_by_lane(ir.IRBuilder.fmul, a, b)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded in the same way for numbers, vectors and a mix of them."""
    if isinstance(c, Vector):
        return _lane_by_lane(_fma, a, b, c)
    return c(c, c, c), lambda context, builder, signature, values: _fma(builder, *values)


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (cgutils.unpack_tuple(builder, value, a.count) for value in values)
        sums = [builder.fmul(*pair) for pair in zip(left, right, strict=True)]
        while len(sums) > 1:
            sums = [*sums[2:], builder.fadd(*sums[:2])]
        total, lanes = sums[0], a.lanes
        while lanes := lanes // 2:
            order = ir.VectorType(ir.IntType(32), a.lanes)([k ^ lanes for k in range(a.lanes)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, order))
        return builder.extract_element(total, ir.IntType(32)(0))

    return a.dtype(a, b), emit
