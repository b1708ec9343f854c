"""How every hand would fare alone, on each size of tunnel: a table that is worked out on first use.

A hand is one integer here, with seven bits for each card's count. The weights of `champion-v2`
depend on every number in this file.
"""

import functools
import math
from typing import Any

import numpy as np

from jailbreak_agents.networks.lanes import least, load, most, prefetch, store
from jailbreak_env.kernels.compile import Struct, index, inline, kernel, light_kernel
from jailbreak_env.kernels.legal import lowest_bit, without_lowest_bit
from jailbreak_env.one_am.rules import tunnel_shots
from jailbreak_env.one_am.state import CARDS, LEADER, VALUES

LARGEST_HAND = 12  # a larger one is looked up without some cards of its tallest pile
SIZES = 8  # of a tunnel, from 0; the last stands for all larger ones
TURNS = 3
# A hand's row has these bytes for each size of tunnel, and for one more size, which a shot makes.
# For a horizon of one turn, two and three: the cards left, and the chance of not having escaped.
OUTCOMES = 2 * TURNS
PER_CARD, CERTAIN = 16, 128
# Then for each value: how much more than the others it would help as the next turn's draw.
WANTED, ROW = (SIZES + 1) * OUTCOMES, 64

_ONES = sum(1 << 7 * card for card in range(CARDS))
_BELOW = np.array([[math.comb(n + c, c + 1) for n in range(16)] for c in range(CARDS)], np.int32)
_STEPS = np.diff(_BELOW, prepend=0).astype(np.int32)
_HANDS = math.comb(LARGEST_HAND + CARDS, CARDS)

# What the solitaire assumes: the tunnel that follows one of each size, the chance that it takes a
# given card as a shot, the worth of an escape in cards, and a draw that is seldom the best.
_USUAL = np.array([12, 4, 12, 22, 22, 16, 8, 4]) / 100
_NEAR = np.array([[abs(n - max(k, 2) - 0.5) < 2 for n in range(SIZES)] for k in range(SIZES)])
_NEXT = (_USUAL / 2 + _NEAR / _NEAR.sum(axis=1, keepdims=True) / 2).astype(np.float32)
_SHOT_CHANCE, _ESCAPE = 0.2, 4
_BEST_DRAW, _SECOND_DRAW, _ANY_DRAW = 0.45, 0.25, 0.3
_NEVER = 99.0


@inline
def one(card: int) -> int:
    return 1 << 7 * card


@inline
def held(hand: int, card: int) -> int:
    return hand >> 7 * card & 127


@inline
def size_of(hand: int) -> int:
    return held(_running(hand), LEADER)


@inline
def _running(hand: int) -> int:
    """Each count, with all those before it added."""
    return np.int64(np.uint64(hand) * np.uint64(_ONES))  # type: ignore[return-value]


@inline
def as_hand(counts: Any) -> int:
    hand = 0
    for card in range(CARDS):
        hand += counts[card] * one(card)
    return hand


@inline
def trimmed(hand: int) -> int:
    while size_of(hand) > LARGEST_HAND:
        tallest = 0
        for card in range(CARDS):
            tallest = card if held(hand, card) > held(hand, tallest) else tallest
        hand -= one(tallest)
    return hand


@inline
def row_of(hand: int) -> int:
    """The place of a `trimmed` hand in the table, by the combinatorial number system."""
    running, row = _running(hand), 0
    for card in range(CARDS):
        row += _BELOW[card, held(running, card)]
    return row


@inline
def rows_skipped(hand: int, card: int) -> int:
    """Summed from a card up to the leader, this is how far laying that card moves the row back."""
    return _STEPS[card, held(_running(hand), card)]


@light_kernel
def look_up_soon(hand: int, cards: int, table: np.ndarray) -> None:
    """Fetch the hand's row with each of these cards. To wait for one costs more than to use it."""
    if size_of(hand) < LARGEST_HAND:
        row = row_of(hand)
        for card in range(LEADER, -1, -1):
            row += _STEPS[card, held(_running(hand), card) + 1]
            if held(cards, card):
                prefetch(table, row * ROW)


@inline
def values_held(hand: int, count: int) -> int:
    """One bit for each value of which the hand holds so many."""
    bits = (hand + (64 - count) * (_ONES >> 7)) >> 6 & _ONES >> 7
    bits = (bits | bits >> 6) & 0xC003000C003
    bits = (bits | bits >> 12) & 0xF000000F
    return (bits | bits >> 24) & 0xFF


@inline
def outcomes_on(state: Struct, hand: int, table: np.ndarray) -> Any:
    """The lanes for one turn and two, if a hand faced this state's tunnel and could shoot."""
    hand, shots, place = trimmed(hand), tunnel_shots(state), min(state.tunnel_size, SIZES - 1)
    best = load(table, row_of(hand) * ROW + place * OUTCOMES, 4)
    while shots:
        card, shots = lowest_bit(shots), without_lowest_bit(shots)
        laid = card if held(hand, card) else LEADER
        if held(hand, laid):
            after = row_of(hand - one(laid)) * ROW + (place + 1) * OUTCOMES
            best = least(best, load(table, after, 4))
    return best


@functools.cache
def solitaire() -> np.ndarray:
    """`[hands, ROW]` bytes. Each row lies within one line of the processor's cache."""
    memory = np.zeros((_HANDS + 1) * ROW, np.uint8)
    table = memory[-memory.ctypes.data % ROW :][: _HANDS * ROW].reshape(_HANDS, ROW)
    _solve(table)
    return table


@kernel
def _solve(table: np.ndarray) -> None:
    """Work back from the horizon. Outcomes come in pairs: cards left, and not having escaped."""
    hands, less, more = _neighbours()
    played = np.empty((_HANDS, 2 * SIZES), np.float32)  # by the size of the group just played
    facing = np.empty((_HANDS, 2 * SIZES + 2), np.float32)  # by the tunnel, with no shot
    waiting = np.empty((_HANDS, 2 * SIZES), np.float32)  # as `played`, after the draw
    for row in range(_HANDS):
        for size in range(SIZES):
            played[row, 2 * size] = size_of(hands[row]) + 1 + (size == 0)
            played[row, 2 * size + 1] = 1
    for turn in range(TURNS):
        if turn:
            _wait(hands, less, facing, waiting)
            _draw(more, waiting, played)
        if turn == 1:
            _want(less, more, waiting, table)
        store(played, 0, load(played, 0, 16) * 0)  # the empty hand has escaped
        _play(less, played, facing)
        for row in range(_HANDS):
            for size in range(SIZES + 1):
                place = size * OUTCOMES + 2 * turn
                table[row, place] = min(facing[row, 2 * size] * PER_CARD + 0.5, 255)
                table[row, place + 1] = facing[row, 2 * size + 1] * CERTAIN + 0.5


@inline
def _neighbours() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's hand, and the rows after laying and after drawing each card: -1 if it cannot."""
    hands = np.zeros(_HANDS, np.int64)
    less, more = np.empty((_HANDS, CARDS), np.int32), np.empty((_HANDS, CARDS), np.int32)
    for row in range(_HANDS):  # smaller hands come first
        hand = hands[row]
        for card in range(CARDS):
            laid = card if held(hand, card) else LEADER
            less[row, card] = row_of(hand - one(laid)) if held(hand, laid) else -1
            more[row, card] = -1
            if size_of(hand) < LARGEST_HAND:
                more[row, card] = row_of(hand + one(card))
                hands[more[row, card]] = hand + one(card)
    return hands, less, more


@inline
def _plays(less: np.ndarray, row: int, found: np.ndarray) -> int:
    """Fill `found` with the size of each group in the hand and the row it leaves; count them."""
    count = 0
    for low in range(VALUES):
        for step in range(2):  # sets, then runs
            left = less[row, low]
            for size in range(1, SIZES + 2):
                if left < 0:
                    break
                found[count, 0], found[count, 1] = size, left
                count += size > step
                left = less[index(left), low + size * step] if low + size * step < VALUES else -1
    return count


@inline
def _play(less: np.ndarray, played: np.ndarray, facing: np.ndarray) -> None:
    found, best = np.empty((16 * SIZES + 16, 2), np.uint32), np.empty((SIZES + 2, 2), np.float32)
    for row in range(_HANDS):
        best[:] = _NEVER
        for i in range(_plays(less, row, found)):
            size = found[i, 0]
            outcome = load(played, 2 * (found[i, 1] * SIZES + min(size, SIZES - 1)), 2)
            store(best, 2 * size, least(load(best, 2 * size, 2), outcome))
        for tunnel in range(SIZES + 1):
            middle = 2 * (tunnel if tunnel else 2)
            outcome = least(load(best, middle - 2, 2), load(best, middle + 2, 2))
            outcome = least(outcome, load(best, middle, 2))
            if tunnel or not row:
                outcome = least(outcome, load(played, 2 * SIZES * row, 2))  # a pass
            store(facing, 2 * (row * (SIZES + 1) + tunnel), outcome)


@inline
def _wait(hands: np.ndarray, less: np.ndarray, facing: np.ndarray, waiting: np.ndarray) -> None:
    width, outcomes = facing.shape[1], np.empty(2 * SIZES, np.float32)
    for row in range(_HANDS):
        plain = load(facing, row * width, 16)
        if held(hands[row], LEADER):
            plain = least(plain, load(facing, less[row, LEADER] * width + 2, 16))
        mean = plain
        for card in range(VALUES):
            if held(hands[row], card):
                shot = load(facing, less[row, card] * width + 2, 16)
                mean = mean - most(plain - shot, 0) * _SHOT_CHANCE
        store(outcomes, 0, most(mean, 0))
        outcomes[0], outcomes[1] = facing[row, 0], facing[row, 1]  # an empty tunnel takes no shot
        for size in range(SIZES):
            mean_pair = load(outcomes, 0, 2) * _NEXT[size, 0]
            for tunnel in range(1, SIZES):
                mean_pair = mean_pair + load(outcomes, 2 * tunnel, 2) * _NEXT[size, tunnel]
            store(waiting, 2 * (row * SIZES + size), mean_pair)


@inline
def _draw(more: np.ndarray, waiting: np.ndarray, played: np.ndarray) -> None:
    for row in range(_HANDS):
        best = second = mean = load(waiting, row * 2 * SIZES, 16)
        if more[row, 0] >= 0:
            best, second, mean = best + _NEVER, best + _NEVER, best * 0
            for card in range(VALUES):
                drawn = load(waiting, more[row, card] * 2 * SIZES, 16)
                second = least(second, most(best, drawn))
                best, mean = least(best, drawn), mean + drawn * (1 / VALUES)
        store(played, row * 2 * SIZES, best * _BEST_DRAW + second * _SECOND_DRAW + mean * _ANY_DRAW)
        played[row, 0] += 0.5  # the second card of a pass


@inline
def _want(less: np.ndarray, more: np.ndarray, waiting: np.ndarray, table: np.ndarray) -> None:
    costs = np.zeros((_HANDS, VALUES), np.float32)  # with each draw, after a group of three
    for row in range(1, _HANDS):
        for card in range(VALUES):
            drawn = more[row, card] if more[row, card] >= 0 else row
            costs[row, card] = waiting[drawn, 6] + _ESCAPE * waiting[drawn, 7]
    found = np.empty((16 * SIZES + 16, 2), np.uint32)
    best = np.empty((SIZES + 2, VALUES), np.float32)
    for row in range(_HANDS):
        for size in range(SIZES + 2):
            store(best, size * VALUES, load(costs, row * VALUES, 8) + 1)  # a pass
        for i in range(_plays(less, row, found)):
            place = found[i, 0] * VALUES
            store(best, place, least(load(best, place, 8), load(costs, found[i, 1] * VALUES, 8)))
        mean = load(best, 0, 8) * 0
        for tunnel in range(SIZES):
            middle = VALUES * (tunnel if tunnel else 2)
            cost = least(load(best, middle - VALUES, 8), load(best, middle + VALUES, 8))
            mean = mean + least(cost, load(best, middle, 8)) * _USUAL[tunnel]
        store(best, 0, mean)
        usual = best[0].sum() / VALUES
        for card in range(VALUES):
            table[row, WANTED + card] = min(max(usual - best[0, card], 0) * 64 + 0.5, 255)
