"""Iteration in kernels: over the vectors of a row, and over tiles that threads claim atomically."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from topicdice.backends.cpu.kernels.compiler import compile_inline, intrinsic
from topicdice.core.arrays import LANE_COUNT, Tiles

_MAX_SPIN_COUNT = 2**18  # about 0.1 ms, which is less than the latency of a sleep


class _VectorIterator(types.SimpleIteratorType):
    """An iterator that increments a counter in memory up to a limit."""


@register_model(_VectorIterator)
class _VectorIteratorModel(models.StructModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, [("counter", types.EphemeralPointer(types.intp)), ("limit", types.intp)])


@lower_builtin("iternext", _VectorIterator)
@iternext_impl(RefType.UNTRACKED)
def _lower_iternext(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    loop = context.make_helper(builder, signature.args[0], args[0])
    value = builder.load(loop.counter)
    barrier_type, next_value = ir.FunctionType(value.type, [value.type]), builder.add(value, value.type(LANE_COUNT))
    builder.store(builder.asm(barrier_type, "", "=r,0", [next_value], side_effect=False), loop.counter)
    result.set_valid(builder.icmp_signed("<", value, loop.limit))
    result.yield_(value)


@compile_inline
def get_width(table: Any) -> int:
    """Return a table's width, in a form that proves to LLVM that a loop over it runs at least once."""
    return max(table.shape[1], LANE_COUNT)


@intrinsic
def iterate_vectors(_: Any, width: Any) -> Any:
    """range(0, width, LANE_COUNT), with the step opaque to LLVM.

    A row has few vectors, and the prologue of an unrolled loop would cost more than the loop itself.
    """

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loop = context.make_helper(builder, signature.return_type)
        loop.counter, loop.limit = cgutils.alloca_once_value(builder, args[0].type(0)), args[0]
        return loop._getvalue()

    return _VectorIterator("vectors", types.intp)(types.intp), emit_ir


def _get_counter_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def _load_atomic(_: Any, counters: Any, index: Any) -> Any:
    """Load counters[index] atomically, with acquire ordering."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(
            _get_counter_pointer(context, builder, signature, args), "acquire", 8, typ=ir.IntType(64)
        )

    return types.int64(counters, types.intp), emit_ir


@intrinsic
def _increment_if_equal(_: Any, counters: Any, index: Any, value: Any) -> Any:
    """Increment counters[index] if it equals `value`, by compare-and-swap. Return whether that succeeded."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter, incremented = (
            _get_counter_pointer(context, builder, signature, args),
            builder.add(args[2], args[2].type(1)),
        )
        return builder.extract_value(builder.cmpxchg(counter, args[2], incremented, "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.intp, types.int64), emit_ir


@compile_inline
def claim_next_tile(tiles: Tiles, finished_tile: int) -> int:
    """Mark `finished_tile` (initially -1) as finished, and claim a tile once all previous diagonals are finished.

    Return -1 if no tile remains or the spin-wait times out; after a timeout, the caller sleeps and retries.
    """
    while finished_tile >= 0 and not _increment_if_equal(
        tiles.finished_count, 0, _load_atomic(tiles.finished_count, 0)
    ):
        pass
    grid_size, exhausted_diagonal = tiles.grid_size, -1  # the last diagonal with no unclaimed tile
    for _ in range(_MAX_SPIN_COUNT):
        finished_count = _load_atomic(tiles.finished_count, 0)
        if finished_count < (exhausted_diagonal + 1) * grid_size:
            continue
        exhausted_diagonal = finished_count // grid_size
        for offset in range(grid_size if exhausted_diagonal < grid_size else 0):
            slot = (tiles.preferred_slot + offset) % grid_size
            if _load_atomic(tiles.claim_counts, slot) == exhausted_diagonal and _increment_if_equal(
                tiles.claim_counts, slot, exhausted_diagonal
            ):
                return exhausted_diagonal * grid_size + slot
        if exhausted_diagonal >= grid_size - 1:
            break
    return -1
