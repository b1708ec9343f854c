"""The inner loop of a sparse vector times a matrix, on blocks of 64 floats.

Numba alone would scan for zeros one at a time, and not keep a block's sums in registers. Arrays are
contiguous float32, and are indexed as if flat. No bounds are checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from jailbreak_env.kernels.compile import instruction

BLOCK = 64
_WORD, _LANE, _FLOATS = ir.IntType(BLOCK), ir.IntType(32), ir.VectorType(ir.FloatType(), BLOCK)


@instruction
def nonzero_bits(_typing: Any, x: Any, _first: Any) -> Any:
    """An integer whose bit i says whether `x[first + i]` is other than 0."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = builder.load(_block(builder, _address(context, builder, x, *arguments)), align=4)
        return builder.bitcast(builder.fcmp_unordered("!=", values, _FLOATS(None)), _WORD)

    return types.uint64(x, types.int64), generate


@instruction
def add_products(
    _typing: Any, out: Any, _at: Any, x: Any, _first: Any, _bits: Any, w: Any, _row: Any, _step: Any
) -> Any:
    """For each set bit i: `out[at:][:64] += x[first + i] * w[row + i * step:][:64]`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        target = _block(builder, _address(context, builder, out, *arguments[0:2]))
        factors = _address(context, builder, x, *arguments[2:4])
        matrix = _address(context, builder, w, *arguments[5:7])
        bits = cgutils.alloca_once_value(builder, arguments[4])
        sums = cgutils.alloca_once_value(builder, builder.load(target, align=4))
        with cgutils.for_range(builder, builder.ctpop(arguments[4])):
            left = builder.load(bits)
            index = builder.cttz(left, cgutils.true_bit)
            builder.store(builder.and_(left, builder.sub(left, _WORD(1))), bits)
            factor = builder.load(builder.gep(factors, [index]))
            factor = builder.insert_element(_FLOATS(None), factor, _LANE(0))
            factor = builder.shuffle_vector(factor, factor, ir.VectorType(_LANE, BLOCK)(None))
            row = _block(builder, builder.gep(matrix, [builder.mul(index, arguments[7])]))
            product = builder.fmul(factor, builder.load(row, align=4))
            builder.store(builder.fadd(builder.load(sums), product), sums)
        builder.store(builder.load(sums), target, align=4)

    number = types.int64
    return types.void(out, number, x, number, number, w, number, number), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _block(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, _FLOATS.as_pointer())
