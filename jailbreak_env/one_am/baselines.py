"""`random` and `greedy`. Both are frozen, and read nothing but the legal actions."""

from typing import Any

from jailbreak_env.kernels.chance import below
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.legal import allowed, count_bits, is_legal, nth_bit, random_action
from jailbreak_env.one_am.actions import PASS, RUN, RUNS, RUNS_OF_LENGTH, SHOOT, STOP, set_of
from jailbreak_env.one_am.rules import window
from jailbreak_env.one_am.state import AFTER_SHOT, VALUES

BASELINES = ("random", "greedy")


@inline
def baseline(state: Struct, which: int, dice: Any) -> int:
    return random_action(state, dice) if which == 0 else greedy(state, dice)


@inline
def greedy(state: Struct, dice: Any) -> int:
    """Shoot if possible, play a largest group, pass only if forced, and decline a second draw."""
    if state.phase > AFTER_SHOT:
        return STOP if is_legal(state, STOP) else random_action(state, dice)
    shots = allowed(state, SHOOT, VALUES)
    if shots:
        return SHOOT + nth_bit(shots, below(dice, count_bits(shots)))
    fewest, most = window(state.tunnel_size)
    for size in range(most, fewest - 1, -1):
        sets = allowed(state, set_of(size), VALUES)
        runs = allowed(state, RUN, RUNS) & RUNS_OF_LENGTH[size]
        groups = sets | runs << VALUES
        if groups:
            pick = nth_bit(groups, below(dice, count_bits(groups)))
            return set_of(size) + pick if pick < VALUES else RUN + pick - VALUES
    return PASS
