"""Counting seats round the table."""

from jailbreak_env.kernels.compile import Struct, inline


@inline
def seat_after(state: Struct, seat: int, steps: int) -> int:
    """The seat that is `steps` to the left, for at most one lap."""
    seat += steps
    return seat - state.num_players if seat >= state.num_players else seat


@inline
def steps_to(state: Struct, seat: int, other: int) -> int:
    steps = other - seat
    return steps + (state.num_players & steps >> 63)  # adds a lap if negative, with no branch
