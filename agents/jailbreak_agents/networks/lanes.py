"""Short vectors of float32 that stay in registers. Numba would run such short loops lane by lane.

They take `+`, `-` and `*`, with each other or with a number. Widths must be constants, arrays are
contiguous and are indexed as if flat, and no bounds are checked. Sums have a fixed order, so every
processor gives the same result.
"""

import functools
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from jailbreak_env.kernels.compile import instruction

BLOCK = 64  # lanes, in which a layer's outputs are summed
_CHUNK = 8  # LLVM shuffles longer vectors lane by lane, so all but a block are kept as several
_CACHE_LINE = 64  # bytes
_FLOAT = ir.FloatType()
_PLACE = ir.IntType(32)


def aligned_zeros(count: int, dtype: type[np.number]) -> np.ndarray:
    """An array that begins where a cache line does. A load across two lines costs double."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype)


class Lanes(types.Type):
    """Up to 8 lanes, or a multiple of 8."""

    def __init__(self, width: int) -> None:
        self.chunk = ir.VectorType(_FLOAT, BLOCK if width == BLOCK else min(width, _CHUNK))
        self.count = width // self.chunk.count
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(lanes.chunk, lanes.count))


@instruction
def load(_typing: Any, array: Any, _first: Any, width: Any) -> Any:
    """`array[first:][:width]`, from float32 or uint8."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    lanes = Lanes(width.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        places = _places(context, builder, array, given, lanes)
        chunks = [builder.load(place, align=1) for place in places]
        if array.dtype == types.uint8:
            chunks = [builder.uitofp(chunk, lanes.chunk) for chunk in chunks]
        return cgutils.pack_array(builder, chunks)

    return lanes(array, types.int64, width), generate


@instruction
def store(_typing: Any, array: Any, _first: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> None:
        for i, place in enumerate(_places(context, builder, array, given, lanes)):
            builder.store(builder.extract_value(given[2], i), place, align=1)

    return types.void(array, types.int64, lanes), generate


@instruction
def prefetch(_typing: Any, array: Any, _first: Any) -> Any:
    """Have the processor fetch `array[first]` while it goes on with other work."""

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> None:
        place = builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]])
        kind = ir.FunctionType(ir.VoidType(), [place.type, _PLACE, _PLACE, _PLACE])
        function = builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind)
        builder.call(function, [place, _PLACE(0), _PLACE(3), _PLACE(1)])  # to read, soon, as data

    return types.void(array, types.int64), generate


@instruction
def repeat(_typing: Any, lanes: Any, times: Any) -> Any:
    """`np.repeat`, for 8 lanes."""
    if not isinstance(times, types.IntegerLiteral):
        return None
    orders = np.arange(_CHUNK).repeat(times.literal_value).reshape(-1, _CHUNK).tolist()

    def generate(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        chunk = builder.extract_value(given[0], 0)
        return cgutils.pack_array(builder, [_pick(builder, chunk, order) for order in orders])

    return Lanes(_CHUNK * len(orders))(lanes, times), generate


@instruction
def total(_typing: Any, lanes: Any) -> Any:
    """The sum of a multiple of 8 lanes, short of a block."""

    def generate(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        sums = functools.reduce(builder.fadd, cgutils.unpack_tuple(builder, given[0]))
        for half in (4, 2, 1):
            sums = builder.fadd(sums, _pick(builder, sums, [i ^ half for i in range(_CHUNK)]))
        return builder.extract_element(sums, _PLACE(0))

    return types.float32(lanes), generate


@instruction
def nonzero_bits(_typing: Any, lanes: Any) -> Any:
    """For a block, an integer whose bit i says whether lane i is other than 0."""

    def generate(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        block = builder.extract_value(given[0], 0)
        is_nonzero = builder.fcmp_unordered("!=", block, lanes.chunk(None))
        return builder.bitcast(is_nonzero, ir.IntType(BLOCK))

    return types.uint64(lanes), generate


def least(one: Any, other: Any) -> Any:
    """In a kernel: `np.minimum`."""


def most(one: Any, other: Any) -> Any:
    """In a kernel: `np.maximum`."""


def _define(function: Any, combine: Any) -> None:
    @type_callable(function)
    def _result(_context: Any) -> Any:
        return lambda one, other: one if isinstance(one, Lanes) else None

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    def _generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes, kind = signature.args
        if isinstance(kind, Lanes):
            others = cgutils.unpack_tuple(builder, given[1])
        else:
            number = context.cast(builder, given[1], kind, types.float32)
            first = builder.insert_element(lanes.chunk(None), number, _PLACE(0))
            others = [_pick(builder, first, [0] * lanes.chunk.count)] * lanes.count
        pairs = zip(cgutils.unpack_tuple(builder, given[0]), others, strict=True)
        return cgutils.pack_array(builder, [combine(builder, *pair) for pair in pairs])


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(least, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), b, a))
_define(most, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


def _places(context: Any, builder: Any, array: Any, given: Any, lanes: Lanes) -> list[Any]:
    first = builder.gep(context.make_array(array)(context, builder, given[0]).data, [given[1]])
    chunk = ir.VectorType(context.get_data_type(array.dtype), lanes.chunk.count)
    first = builder.bitcast(first, chunk.as_pointer())
    return [builder.gep(first, [_PLACE(i)]) for i in range(lanes.count)]


def _pick(builder: Any, chunk: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(chunk, chunk, ir.VectorType(_PLACE, len(order))(order))
