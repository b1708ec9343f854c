"""The legal actions of a state, kept as one bit an action in `state.legal`."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from jailbreak_env.core.chance import below
from jailbreak_env.core.compile import Record, inline


@intrinsic
def _count_bits(_context: Any, _word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@inline
def count_bits(word: int) -> int:
    return _count_bits(word)  # type: ignore[call-arg]


@inline
def lowest_bit(word: int) -> int:
    """The position of the lowest set bit of a word that has one."""
    return count_bits(~word & _less_one(word))


@intrinsic
def _wrapping_decrement(_context: Any, _word: Any) -> Any:
    def generate(_c: Any, builder: Any, _s: Any, args: Any) -> Any:
        return builder.sub(args[0], args[0].type(1))

    return types.int64(types.int64), generate


@inline
def _less_one(word: int) -> int:
    # Numba's own subtraction assumes no overflow, which a word with only its top bit set breaks.
    return _wrapping_decrement(word)  # type: ignore[call-arg]


@inline
def without_lowest_bit(word: int) -> int:
    return word & _less_one(word)


@inline
def nth_bit(word: int, n: int) -> int:
    for _ in range(n):
        word = without_lowest_bit(word)
    return lowest_bit(word)


@inline
def forbid_all(state: Record) -> None:
    for word in range(len(state.legal)):
        state.legal[word] = 0


@inline
def allow(state: Record, first: int, bits: int) -> None:
    """Allow action `first + i` for each set bit i. They must lie in one 64-bit word."""
    state.legal[first >> 6] |= bits << (first & 63)


@inline
def allowed(state: Record, first: int, count: int) -> int:
    """The bits of `count` actions from `first` on. They must lie in one 64-bit word."""
    return (state.legal[first >> 6] >> (first & 63)) & ((1 << count) - 1)


@inline
def is_legal(state: Record, action: int) -> bool:
    return 0 <= action < 64 * len(state.legal) and allowed(state, action, 1) == 1


@inline
def count_legal(state: Record) -> int:
    total = 0
    for word in range(len(state.legal)):
        total += count_bits(state.legal[word])
    return total


@inline
def nth_legal(state: Record, n: int) -> int:
    for word in range(len(state.legal)):
        here = count_bits(state.legal[word])
        if n < here:
            return 64 * word + nth_bit(state.legal[word], n)
        n -= here
    return -1


@inline
def random_action(state: Record, luck: Any) -> int:
    return nth_legal(state, below(luck, count_legal(state)))
