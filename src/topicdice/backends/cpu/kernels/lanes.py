"""Sixteen float32 lanes as a Numba type.

LLVM lowers one value to one AVX-512 register, two AVX2 registers, or four SSE or NEON ones. The width is the same
everywhere, so every machine adds the same numbers in the same order.

Lanes are loaded from and stored to a row of a C-ordered 2-D array. They support `+ - * /` with each other and with
scalars. With `NUMBA_BOUNDSCHECK=1`, every load and store is checked like an ordinary index.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, lower_cast, models, register_model

from topicdice.backends.cpu.kernels.compiler import intrinsic
from topicdice.core.arrays import LANE_COUNT

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INTS = ir.VectorType(_INT, LANE_COUNT)


class _LanesType(types.Type):
    pass


lanes = _LanesType(f"float32x{LANE_COUNT}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _shuffle_vectors(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _call_intrinsic(builder: Any, name: str, *args: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(args))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANE_COUNT}f32"), args
    )


@lower_cast(types.Number, lanes)
def _broadcast_scalar(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
    if source != types.float32:
        value = context.cast(builder, value, source, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, None), value, _INT(0))
    return _shuffle_vectors(builder, first, first, [0] * LANE_COUNT)


def _cast_to_lanes(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [
        context.cast(builder, value, numba_type, lanes) for value, numba_type in zip(args, signature.args, strict=True)
    ]


def _define_lanewise(emit_ir: Callable[..., Any]) -> Any:
    """Convert `emit_ir(builder, *vectors)` to a function that kernels call with lanes or scalars."""

    def call_operation(*args: Any) -> Any:
        raise TypeError(f"{emit_ir.__name__} runs only inside a kernel")

    call_operation.__name__, call_operation.__doc__ = emit_ir.__name__, emit_ir.__doc__
    _register_operation(call_operation, emit_ir, lambda argument_types: True)
    return call_operation


def _register_operation(
    function: Any, emit_ir: Callable[..., Any], is_applicable: Callable[[tuple[Any, ...]], bool]
) -> None:
    class Typing(AbstractTemplate):
        key = function

        def generic(self, argument_types: tuple[Any, ...], _: Any) -> Any:
            return lanes(*argument_types) if is_applicable(argument_types) else None

    infer_global(function, types.Function(Typing))

    def lower_operation(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_ir(builder, *_cast_to_lanes(context, builder, signature, args))

    if isinstance(function, type(operator.add)):
        for pair in ((lanes, lanes), (lanes, types.Number), (types.Number, lanes)):
            lower_builtin(function, *pair)(lower_operation)
    else:
        lower_builtin(function, types.VarArg(types.Any))(lower_operation)


for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _register_operation(
            _operator, getattr(ir.IRBuilder, _instruction), lambda argument_types: lanes in argument_types
        )


@_define_lanewise
def splat_scalar(builder: Any, value: Any) -> Any:
    """Broadcast a scalar to every lane."""
    return value


@_define_lanewise
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the processor supports it."""
    return _call_intrinsic(builder, "fmuladd", a, b, c)


@_define_lanewise
def select_max(builder: Any, a: Any, b: Any) -> Any:
    """The lane-wise maximum of a and b."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_define_lanewise
def select_if_less(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true` in the lanes where a < b, and `if_false` in the others."""
    return builder.select(builder.fcmp_ordered("<", a, b), if_true, if_false)


@_define_lanewise
def select_if_equal(builder: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """`if_true` in the lanes where a == b, and `if_false` in the others."""
    return builder.select(builder.fcmp_ordered("==", a, b), if_true, if_false)


@_define_lanewise
def truncate_lanes(builder: Any, value: Any) -> Any:
    """Truncate toward zero. `value` must fit an int32."""
    return builder.sitofp(builder.fptosi(value, _INTS), _FLOATS)


@_define_lanewise
def compute_prefix_sum(builder: Any, value: Any) -> Any:
    """Lane i becomes the sum of lanes 0 to i."""
    for level in range(LANE_COUNT.bit_length() - 1):
        shift_mask = [LANE_COUNT + lane - 2**level for lane in range(LANE_COUNT)]
        value = builder.fadd(value, _shuffle_vectors(builder, _FLOATS(None), value, shift_mask))
    return value


@_define_lanewise
def log(builder: Any, value: Any) -> Any:
    """The natural logarithm of positive normal numbers, to about 1e-7."""
    bits = builder.sub(builder.bitcast(value, _INTS), _INTS([0x3F3504F3] * LANE_COUNT))  # of sqrt(1/2)
    exponent = builder.ashr(bits, _INTS([23] * LANE_COUNT))
    mantissa = builder.sub(builder.bitcast(value, _INTS), builder.shl(exponent, _INTS([23] * LANE_COUNT)))
    mantissa, one = builder.bitcast(mantissa, _FLOATS), _FLOATS([1.0] * LANE_COUNT)
    # log m = 2 atanh(s) with s = (m - 1) / (m + 1), and |s| < 0.172
    s = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    series = _evaluate_polynomial(builder, builder.fmul(s, s), [2 / odd for odd in (1, 3, 5, 7, 9)])
    exponent_term = builder.fmul(builder.sitofp(exponent, _FLOATS), _FLOATS([math.log(2)] * LANE_COUNT))
    return _call_intrinsic(builder, "fmuladd", s, series, exponent_term)


@_define_lanewise
def exp(builder: Any, value: Any) -> Any:
    """The exponential of a `value` between -87 and 88, with a relative error of about 1e-7 |value|."""
    shifted = _call_intrinsic(
        builder, "fmuladd", value, _FLOATS([1 / math.log(2)] * LANE_COUNT), _FLOATS([127.5] * LANE_COUNT)
    )
    biased = builder.fptosi(shifted, _INTS)
    exponent_term = builder.sitofp(builder.sub(biased, _INTS([127] * LANE_COUNT)), _FLOATS)
    remainder = _call_intrinsic(builder, "fmuladd", exponent_term, _FLOATS([-math.log(2)] * LANE_COUNT), value)
    series = _evaluate_polynomial(builder, remainder, [1 / math.factorial(n) for n in range(8)])
    return builder.fmul(series, builder.bitcast(builder.shl(biased, _INTS([23] * LANE_COUNT)), _FLOATS))


def _evaluate_polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = _FLOATS([coefficients[-1]] * LANE_COUNT)
    for coefficient in reversed(coefficients[:-1]):
        value = _call_intrinsic(builder, "fmuladd", value, x, _FLOATS([coefficient] * LANE_COUNT))
    return value


@intrinsic
def sum_lanes(_: Any, value: Any) -> Any:
    """The sum of the lanes, by pairwise reduction."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial_sums, half = args[0], LANE_COUNT // 2
        while half:
            low, high = (
                _shuffle_vectors(builder, partial_sums, partial_sums, list(range(start, start + half)))
                for start in (0, half)
            )
            partial_sums, half = builder.fadd(low, high), half // 2
        return builder.extract_element(partial_sums, _INT(0))

    return types.float32(lanes), emit_ir


def _get_vector_pointer(
    context: Any, builder: Any, numba_type: Any, table: Any, row: Any, column: Any, *, check: bool = True
) -> Any:
    """Return the address and vector type of the lanes at table[row, column]. A 1-D array is one row."""
    assert numba_type.ndim <= 2 and numba_type.layout == "C"
    array = context.make_array(numba_type)(context, builder, table)
    rows, columns = [row.type(1), *cgutils.unpack_tuple(builder, array.shape)][-2:]
    if check and context.enable_boundscheck:
        last_column = builder.add(column, column.type(LANE_COUNT - 1))
        for index, size in ((row, rows), (column, columns), (last_column, columns)):
            with builder.if_then(builder.icmp_unsigned(">=", index, size), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("lanes out of bounds",))
    vector = ir.VectorType(context.get_value_type(numba_type.dtype), LANE_COUNT)
    start = builder.gep(array.data, [builder.mul(row, columns)])
    return builder.bitcast(builder.gep(start, [column]), vector.as_pointer()), vector


@intrinsic
def load_lanes(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Load table[row, column:column + LANE_COUNT], from float32 or a narrow integer type."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _get_vector_pointer(context, builder, table, *args)
        value = builder.load(pointer, typ=vector, align=1)
        if table.dtype == types.float32:
            return value
        return builder.sitofp((builder.sext if table.dtype.signed else builder.zext)(value, _INTS), _FLOATS)

    return lanes(table, types.intp, types.intp), emit_ir


@intrinsic
def store_lanes(_: Any, table: Any, row: Any, column: Any, value: Any) -> Any:
    """Write table[row, column:column + LANE_COUNT], with truncation for an integer table."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, vector = _get_vector_pointer(context, builder, table, *args[:3])
        stored = args[3] if table.dtype == types.float32 else builder.trunc(builder.fptosi(args[3], _INTS), vector)
        builder.store(stored, pointer, align=1)

    return types.void(table, types.intp, types.intp, lanes), emit_ir


@intrinsic
def accumulate_product(_: Any, table: Any, row: Any, column: Any, a: Any, b: Any) -> Any:
    """table[row, column:column + LANE_COUNT] += a * b, for a float32 table."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, vector = _get_vector_pointer(context, builder, table, *args[:3])
        builder.store(
            _call_intrinsic(builder, "fmuladd", *args[3:], builder.load(pointer, typ=vector, align=1)), pointer, align=1
        )

    return types.void(table, types.intp, types.intp, lanes, lanes), emit_ir


def _emit_prefetch(builder: Any, address: Any, *, write: bool = False) -> None:
    pointer = builder.bitcast(address, cgutils.voidptr_t)
    function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INT(int(write)), _INT(3), _INT(1)])


@intrinsic
def prefetch_for_read(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Prefetch table[row, column] for reading. An invalid address does not fault."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_prefetch(builder, _get_vector_pointer(context, builder, table, *args, check=False)[0])

    return types.void(table, types.intp, types.intp), emit_ir


@intrinsic
def prefetch_for_write(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Prefetch table[row, column] for writing, which invalidates its cache line on other cores."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_prefetch(builder, _get_vector_pointer(context, builder, table, *args, check=False)[0], write=True)

    return types.void(table, types.intp, types.intp), emit_ir


@intrinsic
def prefetch_item(_: Any, array: Any, index: Any) -> Any:
    """Prefetch array[index] for reading."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_prefetch(builder, builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]]))

    return types.void(array, types.intp), emit_ir


@intrinsic
def load_columns(_: Any, table: Any, row: Any, column: Any) -> Any:
    """Load the columns of the LANE_COUNT by LANE_COUNT submatrix at table[row, column], as a tuple of lanes."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [builder.add(args[1], args[1].type(i)) for i in range(LANE_COUNT)]
        pointers = [_get_vector_pointer(context, builder, table, args[0], row_index, args[2])[0] for row_index in rows]
        matrix_rows = [builder.load(pointer, typ=_FLOATS, align=1) for pointer in pointers]
        for level in range(LANE_COUNT.bit_length() - 1):  # swap one bit of the row and column indices
            bit = 2**level
            upper = [LANE_COUNT + lane - bit if lane & bit else lane for lane in range(LANE_COUNT)]
            lower = [LANE_COUNT + lane if lane & bit else lane + bit for lane in range(LANE_COUNT)]
            matrix_rows = [
                _shuffle_vectors(builder, matrix_rows[i & ~bit], matrix_rows[i | bit], lower if i & bit else upper)
                for i in range(LANE_COUNT)
            ]
        return context.make_tuple(builder, signature.return_type, matrix_rows)

    return types.UniTuple(lanes, LANE_COUNT)(table, types.intp, types.intp), emit_ir


@intrinsic
def sum_rows(_: Any, table: Any, row: Any) -> Any:
    """Lane i is the sum of table[row + i, :LANE_COUNT]. It costs as much as five calls of `sum_lanes`."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [builder.add(args[1], args[1].type(i)) for i in range(LANE_COUNT)]
        pointers = [
            _get_vector_pointer(context, builder, table, args[0], row_index, row_index.type(0))[0] for row_index in rows
        ]
        partial_sums = [builder.load(pointer, typ=_FLOATS, align=1) for pointer in pointers]
        while half := len(partial_sums) // 2:  # merge pairs of vectors, halving the terms of each row
            low, high = ([lane for lane in range(2 * LANE_COUNT) if lane & half == side] for side in (0, half))
            pairs = zip(partial_sums[::2], partial_sums[1::2], strict=True)
            partial_sums = [
                builder.fadd(_shuffle_vectors(builder, *pair, low), _shuffle_vectors(builder, *pair, high))
                for pair in pairs
            ]
        return partial_sums[0]

    return lanes(table, types.intp), emit_ir


@intrinsic
def load_items(_: Any, array: Any, index: Any) -> Any:
    """Load array[index:index + LANE_COUNT], from float32."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            _get_vector_pointer(context, builder, array, args[0], args[1].type(0), args[1])[0], typ=_FLOATS, align=1
        )

    return lanes(array, types.intp), emit_ir


@intrinsic
def hash_to_uniforms(_: Any, key: Any) -> Any:
    """A number strictly inside (0, 1) in each lane, by MurmurHash3's finalizer on a 32-bit key and the lane."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_INTS(None), args[0], _INT(0))
        bits = _shuffle_vectors(builder, first, first, [0] * LANE_COUNT)
        bits = builder.add(bits, _INTS([lane * 0x9E3779B9 % 2**32 for lane in range(LANE_COUNT)]))
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            bits = builder.mul(
                builder.xor(bits, builder.lshr(bits, _INTS([shift] * LANE_COUNT))), _INTS([factor] * LANE_COUNT)
            )
        high_bits = builder.sitofp(builder.lshr(bits, _INTS([9] * LANE_COUNT)), _FLOATS)
        return _call_intrinsic(
            builder, "fmuladd", high_bits, _FLOATS([2.0**-23] * LANE_COUNT), _FLOATS([2.0**-24] * LANE_COUNT)
        )

    return lanes(types.uint32), emit_ir
