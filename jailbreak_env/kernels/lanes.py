"""Two operations on a short row of int8 counts, each done on the whole row at once.

Written as loops they take several times as long: the compiler cannot prove that a state and its
observation do not overlap, and so will not vectorise them. `width` must be a constant.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from jailbreak_env.kernels.compile import instruction


@instruction
def add_scaled(_typing: Any, out: Any, counts: Any, scale: Any, width: Any) -> Any:
    """`out[:width] += counts[:width] * scale`, for a float32 `out`."""
    if not (_is_row(out, types.float32, width) and _is_row(counts, types.int8, width)):
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        target = _address(context, builder, out, arguments[0], width)
        source = _address(context, builder, counts, arguments[1], width)
        before = builder.load(target, align=4)
        added = builder.sitofp(builder.load(source, align=1), before.type)
        added = builder.fmul(added, _repeat(builder, arguments[2], width))
        builder.store(builder.fadd(before, added), target, align=4)

    return types.void(out, counts, types.float32, width), generate


@instruction
def bits_at_least(_typing: Any, counts: Any, least: Any, width: Any) -> Any:
    """An integer whose bit i says whether `counts[i] >= least`, for i below `width` (up to 64)."""
    if not _is_row(counts, types.int8, width):
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        row = builder.load(_address(context, builder, counts, arguments[0], width), align=1)
        flags = builder.icmp_signed(">=", row, _repeat(builder, arguments[1], width))
        return builder.zext(builder.bitcast(flags, ir.IntType(width.literal_value)), ir.IntType(64))

    return types.int64(counts, types.int8, width), generate


def _is_row(row: Any, dtype: Any, width: Any) -> bool:
    constant = isinstance(width, types.IntegerLiteral)
    return constant and (row.dtype, row.ndim, row.layout) == (dtype, 1, "C")


def _address(context: Any, builder: Any, row: Any, value: Any, width: Any) -> Any:
    array = context.make_array(row)(context, builder, value)
    if context.enable_boundscheck:
        last = context.get_constant(types.intp, width.literal_value - 1)
        cgutils.do_boundscheck(context, builder, last, builder.extract_value(array.shape, 0))
    vector = ir.VectorType(context.get_data_type(row.dtype), width.literal_value)
    return builder.bitcast(array.data, vector.as_pointer())


def _repeat(builder: Any, value: Any, width: Any) -> Any:
    vector = ir.Constant(ir.VectorType(value.type, width.literal_value), None)
    for lane in range(width.literal_value):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector
