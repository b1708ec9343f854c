"""Vectors whose slices have names, and two operations on a whole row of int8 counts at once.

Written as loops those take several times as long: the compiler cannot prove that a state and its
observation do not overlap, and so will not vectorise them. Their `width` must be a constant.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from jailbreak_env.kernels.compile import instruction


class Layout:
    """A float32 vector with named slices. Kernels write it as a struct of the same names."""

    def __init__(self, **fields: tuple[int | tuple[int, ...], float]) -> None:
        """Each field is its shape and its upper bound; the lower bound is 0."""
        self.dtype = np.dtype(
            [(name, np.float32, np.empty(shape).shape) for name, (shape, _) in fields.items()]
        )
        self.size = self.dtype.itemsize // 4
        self.slices: dict[str, slice] = {}
        self.high = np.empty(self.size, np.float32)
        start = 0
        for name, (shape, high) in fields.items():
            stop = start + int(np.prod(shape))
            self.slices[name] = slice(start, stop)
            self.high[start:stop] = high
            start = stop

    def structs(self, vectors: np.ndarray) -> np.ndarray:
        """The same memory as contiguous `[n, size]` vectors, as `n` structs."""
        return np.frombuffer(vectors, self.dtype)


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
