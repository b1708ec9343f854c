"""The legal actions of a state, kept as one bit an action in `state.legal`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from jailbreak_env.kernels.chance import below
from jailbreak_env.kernels.compile import Struct, inline, instruction


@instruction
def count_bits(_context: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@inline
def lowest_bit(word: int) -> int:
    """The position of the lowest set bit of a word that has one."""
    return count_bits(~word & _less_one(word))


@inline
def _less_one(word: int) -> Any:
    # Signed subtraction assumes no overflow, which a word with only its top bit set breaks.
    return np.int64(np.uint64(word) - np.uint64(1))


@inline
def without_lowest_bit(word: int) -> int:
    return word & _less_one(word)


def _drop_bits(word: int, n: int) -> int:
    for _ in range(n):
        word = without_lowest_bit(word)
    return word


@instruction
def _without_lowest_bits(_context: Any, _word: Any, _n: Any) -> Any:
    """`_drop_bits`, in one instruction where the processor has it: the loop mispredicts."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if "+bmi2" not in context.codegen().magic_tuple()[2]:
            return context.compile_internal(builder, _drop_bits, signature, args)
        word, n = args
        kind = ir.FunctionType(word.type, [word.type] * 2)
        deposit = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.bmi.pdep.64")
        return builder.call(deposit, [builder.shl(word.type(-1), n), word])

    return types.int64(types.int64, types.int64), generate


@inline
def nth_bit(word: int, n: int) -> int:
    return lowest_bit(_without_lowest_bits(word, n))


@inline
def forbid_all(state: Struct) -> None:
    for word in range(len(state.legal)):
        state.legal[word] = 0


@inline
def allow(state: Struct, first: int, bits: int) -> None:
    """Allow action `first + i` for each set bit i. They must lie in one 64-bit word."""
    state.legal[first >> 6] |= bits << (first & 63)


@inline
def allowed(state: Struct, first: int, count: int) -> int:
    """The bits of `count` actions from `first` on. They must lie in one 64-bit word."""
    return (state.legal[first >> 6] >> (first & 63)) & ((1 << count) - 1)


@inline
def is_legal(state: Struct, action: int) -> bool:
    return 0 <= action < 64 * len(state.legal) and allowed(state, action, 1) == 1


@inline
def count_all(words: Any) -> int:
    """How many bits are set in a row of 64-bit words."""
    total = 0
    for index in range(len(words)):
        total += count_bits(words[index])
    return total


@inline
def nth_of_all(words: Any, n: int) -> int:
    """The position of the nth of them, found without a branch. There must be more than `n`."""
    index = passed = seen = 0
    for earlier in range(len(words) - 1):
        seen += count_bits(words[earlier])
        index += n >= seen
        passed = seen if n >= seen else passed
    return 64 * index + nth_bit(words[index], n - passed)


@inline
def count_legal(state: Struct) -> int:
    return count_all(state.legal)


@inline
def nth_legal(state: Struct, n: int) -> int:
    return nth_of_all(state.legal, n)


@inline
def random_action(state: Struct, dice: Any) -> int:
    return nth_legal(state, below(dice, count_legal(state)))
