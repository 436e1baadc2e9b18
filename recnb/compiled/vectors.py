"""Short vectors that compiled loops keep in registers, which Numba does not do with arrays.

A loop that is given `Rows` reads like NumPy:

    u, v = U[user], V[item]
    V[item] = v + (target - u @ v) * u - decay * v

The operators are `+`, `-`, `*` and `/`, between vectors or with a number, and `@`. Each rounds on
its own, in single precision, so every processor gives the same bits. No position is checked.

`load`, `store`, `multiply`, `fma` and `dot` are the explicit form, for any contiguous array. There
a vector's `width` is a tuple from `registers`: its length is part of its type, and so is known
when the loop is compiled. `fma` rounds once where the processor can, and twice elsewhere.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

REGISTER_BYTES = 32
LANES = REGISTER_BYTES // 4  # of float32
HAS_AVX512 = "+avx512f" in get_host_cpu_features()

intrinsic: Any = extending.intrinsic  # its own annotations miscount the arguments
# Not strict, or Numba would want the annotations of a function on the lambda that it returns.
_OPTIONS: Any = {"strict": False, "jit_options": {"no_cfunc_wrapper": True}}
overload: Any = partial(extending.overload, **_OPTIONS)
overload_method: Any = partial(extending.overload_method, **_OPTIONS)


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


class Rows:
    """A single-precision copy of a matrix, whose rows a compiled loop reads and writes whole.

    `table` is the copy, with zeros up to whole registers, and `values` is a view of it without
    them. A loop is compiled once for each number of registers. Keep the padding at zero: add no
    number to a row, and divide by no row.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.table, self.width = padded(values)
        self._columns = values.shape[1]
        self._numba_type_ = _RowsType(len(self.width))

    @classmethod
    def normal(
        cls, random: np.random.Generator, height: int, columns: int, deviation: float
    ) -> "Rows":
        """Starting values, drawn around 0 with this standard deviation."""
        rows = cls(random.standard_normal((height, columns), np.float32))
        rows.table *= deviation
        return rows

    @property
    def values(self) -> np.ndarray:
        return self.table[:, : self._columns]

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, row: Any) -> Any:
        return self.table[row].copy()

    def __setitem__(self, row: Any, vector: Any) -> None:
        self.table[row] = vector

    def prefetch(self, row: Any) -> None:
        """In a compiled loop, ask memory for a row that will be read soon."""


# The rest teaches Numba these types. A vector is plain LLVM, so it compiles for any processor.


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.lanes = dtype, 8 * REGISTER_BYTES // dtype.bitwidth
        # AVX-512 holds two registers in one. For other processors LLVM parts them again.
        self.joined = 1 if count % 2 else 2
        self.count = count // self.joined
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        number = manager.lookup(vector.dtype).get_value_type()
        register = ir.VectorType(number, vector.lanes * vector.joined)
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
    everywhere = ir.VectorType(ir.IntType(32), blank.type.count)(None)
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
        for address in _addresses(context, builder, signature, values, vector)[
            :: 2 // vector.joined
        ]:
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
        products = [builder.fmul(*pair) for pair in zip(left, right, strict=True)]
        places = ir.VectorType(ir.IntType(32), a.lanes)
        halves = [places([*range(k * a.lanes, (k + 1) * a.lanes)]) for k in range(a.joined)]
        sums = [builder.shuffle_vector(each, each, half) for each in products for half in halves]
        while len(sums) > 1:
            sums = [*sums[2:], builder.fadd(*sums[:2])]
        total, lanes = sums[0], a.lanes
        while lanes := lanes // 2:
            order = places([k ^ lanes for k in range(a.lanes)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, order))
        return builder.extract_element(total, ir.IntType(32)(0))

    return a.dtype(a, b), emit


def _define_operator(symbols: list[Callable], instruction: Callable) -> None:
    """It is written straight into a loop: an `overload` would compile a function for each use."""

    def result(a: Any, b: Any) -> Any:
        kinds = [kind for kind in {a, b} if not isinstance(kind, types.Float | types.Integer)]
        return kinds[0] if len(kinds) == 1 and isinstance(kinds[0], Vector) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, by_lanes = _lane_by_lane(instruction, *signature.args)
        return by_lanes(context, builder, signature, values)

    for symbol in symbols:
        extending.type_callable(symbol)(lambda _: result)
        for pair in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
            extending.lower_builtin(symbol, *pair)(emit)


_define_operator([operator.add, operator.iadd], ir.IRBuilder.fadd)
_define_operator([operator.sub, operator.isub], ir.IRBuilder.fsub)
_define_operator([operator.mul, operator.imul], ir.IRBuilder.fmul)
_define_operator([operator.truediv, operator.itruediv], ir.IRBuilder.fdiv)


@overload(operator.neg)
def _negative(a: Any) -> Any:
    return (lambda a: multiply(-1, a)) if isinstance(a, Vector) else None


@overload(operator.matmul)
def _inner_product(a: Any, b: Any) -> Any:
    return (lambda a, b: dot(a, b)) if isinstance(a, Vector) and a == b else None


_TABLE = types.Array(types.float32, 2, "C")


class _RowsType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Rows({count})")


@register_model(_RowsType)
class _RowsModel(models.StructModel):
    def __init__(self, manager: Any, rows: _RowsType) -> None:
        super().__init__(manager, rows, [("table", _TABLE)])


extending.make_attribute_wrapper(_RowsType, "table", "table")


@extending.unbox(_RowsType)
def _unbox_rows(kind: _RowsType, rows: Any, call: Any) -> Any:
    attribute = call.pyapi.object_getattr_string(rows, "table")
    table = call.unbox(_TABLE, attribute)
    call.pyapi.decref(attribute)
    value = cgutils.make_anonymous_struct(call.builder, [table.value])
    return extending.NativeValue(value, is_error=table.is_error)


@overload(len)
def _height(rows: Any) -> Any:
    return (lambda rows: len(rows.table)) if isinstance(rows, _RowsType) else None


@overload(operator.getitem)
def _get_row(rows: Any, row: Any) -> Any:
    if not (isinstance(rows, _RowsType) and isinstance(row, types.Integer)):
        return None
    size, width = rows.count * LANES, registers(rows.count)
    return lambda rows, row: load(rows.table, np.intp(row) * size, width)


@overload(operator.setitem)
def _set_row(rows: Any, row: Any, vector: Any) -> Any:
    if not (isinstance(rows, _RowsType) and vector == Vector(types.float32, rows.count)):
        return None
    size = rows.count * LANES
    return lambda rows, row, vector: store(rows.table, np.intp(row) * size, vector)


@overload_method(_RowsType, "prefetch")
def _prefetch_row(rows: Any, row: Any) -> Any:
    size, width = rows.count * LANES, registers(rows.count)
    return lambda rows, row: prefetch(rows.table, np.intp(row) * size, width)
