"""The worth of a hand at the end of a turn, given the network's outlook on what follows.

The network foresees the tunnel that the mover will face next, and prices each outcome that the
solitaire gives the hand on it. So one pass of the network serves every hand that the draws could
make, and each of those costs a few lookups.
"""

from typing import Any

import numpy as np

from jailbreak_agents.ladder.foresight.solitaire import (
    OUTCOMES,
    ROW,
    SIZES,
    WANTED,
    held,
    row_of,
    rows_skipped,
    trimmed,
    values_held,
)
from jailbreak_agents.networks.lanes import least, load, most, repeat, store, total
from jailbreak_env.kernels.compile import Struct, inline, light_kernel
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.one_am.state import CARDS, LEADER, VALUES

UNITS = 16  # of a hidden layer that sees the hand itself
PATTERNS = 5 << VALUES  # the values held once, with 0 to 2 leaders; those held twice; and thrice
BYTE = 1 / 64  # the input that one step of the solitaire's bytes is
_PRICED = SIZES * OUTCOMES

OUTLOOK = Layout(
    tunnel=(SIZES, 1),  # log-odds of each size, over that of having no further turn
    shots=((VALUES, SIZES), 1),  # the chance that a tunnel of that size takes the value
    prices=((SIZES, OUTCOMES), 1),
    bases=(SIZES, 1),  # the worth on each tunnel before any price
    wanted=(VALUES, 1),  # the price of each of the solitaire's wanted draws
    kept=(VALUES, 1),  # the worth of a first and a second card of each value
    biases=(UNITS, 1),
    gates=(UNITS, 1),
    base=(1, 1),  # the worth with no further turn
    taken=(CARDS, 1),  # what it adds that a card comes from the cell
    unused=(6, 1),  # layers are padded to 64
)
GLANCE = Layout(  # the scout's outlook, in which the chances are part of the prices
    prices=((SIZES, OUTCOMES), 1),
    shots=(VALUES, 1),  # the worth of leaving a tunnel that takes each value
    base=(1, 1),
    leaders=(1, 1),
    unused=(6, 1),
)
_EMPTY = np.array([256] * OUTCOMES + [0] * (_PRICED - OUTCOMES), np.float32)  # it takes no shot


@light_kernel
def fold_in_chances(outlook: Struct) -> None:
    """Weigh all that holds on one tunnel by its chance, as `worth` expects."""
    odds = least(most(load(outlook.tunnel, 0, SIZES), -30), 30) * (1 / 1024) + 1
    for _ in range(10):  # an exponential that every processor rounds alike
        odds = odds * odds
    no_turn = np.float32(1) / (total(odds) + np.float32(1))
    chances, turn = odds * no_turn, np.float32(1) - no_turn
    outlook.base[0] = outlook.base[0] * no_turn + total(chances * load(outlook.bases, 0, SIZES))
    store(outlook.prices, 0, load(outlook.prices, 0, _PRICED) * repeat(chances * BYTE, OUTCOMES))
    store(outlook.wanted, 0, load(outlook.wanted, 0, VALUES) * (turn * BYTE))
    store(outlook.kept, 0, load(outlook.kept, 0, VALUES) * (turn / 4))
    store(outlook.gates, 0, load(outlook.gates, 0, UNITS) * turn)


@light_kernel
def worth(hand: int, outlook: Struct, table: np.ndarray, patterns: np.ndarray) -> Any:
    """`table` is the solitaire's, and `patterns` are weights, `[PATTERNS, UNITS]`."""
    fitted = trimmed(hand)
    row = row_of(fitted)
    plain, without = load(table, row * ROW, _PRICED), row - rows_skipped(fitted, LEADER)
    if held(fitted, LEADER):  # it can be shot at any group
        shot = load(table, without * ROW + OUTCOMES, _PRICED)
        plain = least(plain, shot + load(_EMPTY, 0, _PRICED))
    outcomes, rest = plain, outlook.base[0]
    for card in range(VALUES - 1, -1, -1):
        without -= rows_skipped(fitted, card)
        if held(fitted, card):
            shot = load(table, without * ROW + OUTCOMES, _PRICED)
            chances = repeat(load(outlook.shots, card * SIZES, SIZES), OUTCOMES)
            outcomes = outcomes - most(plain - shot, 0) * chances
            rest += outlook.kept[card] * np.float32(min(held(hand, card), 2))
    units = load(outlook.biases, 0, UNITS)
    for pattern in patterns_of(hand):
        units = units + load(patterns, pattern * UNITS, UNITS)
    rest += total(most(units, 0) * load(outlook.gates, 0, UNITS))
    rest += total(load(table, row * ROW + WANTED, VALUES) * load(outlook.wanted, 0, VALUES))
    return rest + total(outcomes * load(outlook.prices, 0, _PRICED))


@inline
def patterns_of(hand: int) -> tuple[int, int, int]:
    once = min(held(hand, LEADER), 2) << VALUES | values_held(hand, 1)
    return once, 3 << VALUES | values_held(hand, 2), 4 << VALUES | values_held(hand, 3)


@light_kernel
def rough_worth(hand: int, glance: Struct, table: np.ndarray) -> Any:
    outcomes = load(table, row_of(trimmed(hand)) * ROW, _PRICED)
    priced = total(outcomes * load(glance.prices, 0, _PRICED)) * np.float32(BYTE)
    return priced + glance.base[0] + glance.leaders[0] * np.float32(held(hand, LEADER))
