"""The solitaire: how soon each hand could be shed by a player alone, on each size of tunnel.

It is solved by dynamic programming on first use, and has a row of bytes for every hand. A hand is
one integer here, with seven bits for each card's count.
"""

import functools
import math
from typing import Any

import numpy as np

from jailbreak_agents.networks.lanes import aligned_zeros, least, load, most, prefetch, store
from jailbreak_env.kernels.compile import Struct, index, inline, kernel, light_helper
from jailbreak_env.kernels.legal import lowest_bit, without_lowest_bit
from jailbreak_env.one_am.rules import tunnel_shots, window
from jailbreak_env.one_am.state import CARDS, LEADER, VALUES

LARGEST_HAND = 12  # a larger one is looked up without some copies of its commonest card
SIZES = 8  # of a tunnel, from 0; the last stands for all larger ones
TURNS = 3
# A row begins with these outcomes for each size of tunnel, and for one more, which a shot makes.
# For a horizon of one turn, two and three: the cards left, and the chance of not having escaped.
OUTCOMES = 2 * TURNS
PER_CARD = 16  # the byte for one card left
CERTAIN = 128  # the byte for a chance of 1
# Then, for each value: how much more than an average card it would gain as the next turn's draw.
DRAW_GAINS = (SIZES + 1) * OUTCOMES
ROW = 64  # bytes, which is one line of the processor's cache

_ONES = sum(1 << 7 * card for card in range(CARDS))
_BELOW = np.array([[math.comb(n + c, c + 1) for n in range(16)] for c in range(CARDS)], np.int32)
_STEPS = np.diff(_BELOW, prepend=0).astype(np.int32)
_HANDS = math.comb(LARGEST_HAND + CARDS, CARDS)

# The solitaire's model of the others: the chance of each size of tunnel, half by how common it is,
# and half by whether it is near the size that the player left.
_USUAL = np.array([12, 4, 12, 22, 22, 16, 8, 4]) / 100
_NEAR = np.array([[abs(n - max(k, 2) - 0.5) < 2 for n in range(SIZES)] for k in range(SIZES)])
_NEXT = (_USUAL / 2 + _NEAR / _NEAR.sum(axis=1, keepdims=True) / 2).astype(np.float32)
_SHOT_CHANCE = 0.2  # that a tunnel takes a given value as a shot
_ESCAPE = 4  # what an escape is worth, in cards
# The chances that a draw is the best card, the second best, and a random one.
_BEST_DRAW = 0.45
_SECOND_DRAW = 0.25
_ANY_DRAW = 0.3
_IMPOSSIBLE = 99.0  # as a cost


@inline
def one_card(card: int) -> int:
    return 1 << 7 * card


@inline
def held(hand: int, card: int) -> int:
    return hand >> 7 * card & 127


@inline
def size_of(hand: int) -> int:
    return held(_cumulative(hand), LEADER)


@inline
def _cumulative(hand: int) -> int:
    """The cumulative sums of the counts, packed as a hand is."""
    return np.int64(np.uint64(hand) * np.uint64(_ONES))  # type: ignore[return-value]


@inline
def as_hand(counts: np.ndarray) -> int:
    hand = 0
    for card in range(CARDS):
        hand += counts[card] * one_card(card)
    return hand


@inline
def trimmed(hand: int) -> int:
    while size_of(hand) > LARGEST_HAND:
        commonest = 0
        for card in range(CARDS):
            commonest = card if held(hand, card) > held(hand, commonest) else commonest
        hand -= one_card(commonest)
    return hand


@inline
def row_of(hand: int) -> int:
    """The place of a `trimmed` hand in the solitaire, by the combinatorial number system."""
    sums = _cumulative(hand)
    row = 0
    for card in range(CARDS):
        row += _BELOW[card, held(sums, card)]
    return row


@inline
def rows_skipped(hand: int, card: int) -> int:
    """Summed from a card up to the leader, this is how far laying that card moves the row back."""
    return _STEPS[card, held(_cumulative(hand), card)]


@light_helper
def prefetch_draws(hand: int, cards: int, solitaire: np.ndarray) -> None:
    """Prefetch the row of the hand with each of these cards. A cache miss costs more than a use."""
    if size_of(hand) < LARGEST_HAND:
        row = row_of(hand)
        for card in range(LEADER, -1, -1):
            row += _STEPS[card, held(_cumulative(hand), card) + 1]
            if held(cards, card):
                prefetch(solitaire, row * ROW)


@inline
def values_held(hand: int, count: int) -> int:
    """One bit for each value of which the hand holds so many."""
    bits = (hand + (64 - count) * (_ONES >> 7)) >> 6 & _ONES >> 7
    bits = (bits | bits >> 6) & 0xC003000C003
    bits = (bits | bits >> 12) & 0xF000000F
    return (bits | bits >> 24) & 0xFF


@inline
def outcomes_on(state: Struct, hand: int, solitaire: np.ndarray) -> Any:
    """The outcomes for one turn and two, if a hand faced this state's tunnel and could shoot."""
    hand = trimmed(hand)
    shots = tunnel_shots(state)
    place = min(state.tunnel_size, SIZES - 1)
    best = load(solitaire, row_of(hand) * ROW + place * OUTCOMES, 4)
    while shots:
        card = lowest_bit(shots)
        shots = without_lowest_bit(shots)
        laid = card if held(hand, card) else LEADER
        if held(hand, laid):
            after = row_of(hand - one_card(laid)) * ROW + (place + 1) * OUTCOMES
            best = least(best, load(solitaire, after, 4))
    return best


@functools.cache
def solved_solitaire() -> np.ndarray:
    """`[hands, ROW]` bytes."""
    solitaire = aligned_zeros(_HANDS * ROW, np.uint8).reshape(_HANDS, ROW)
    _solve(solitaire)
    return solitaire


@kernel
def _solve(solitaire: np.ndarray) -> None:
    """Work back from the horizon. Outcomes come in pairs: cards left, and not having escaped.

    A turn goes from `facing` a tunnel to having `played`, then by a draw to `waiting`, and by the
    others' moves to `facing` the next tunnel.
    """
    hands, after_laying, after_drawing = _neighbours()
    played = np.empty((_HANDS, 2 * SIZES), np.float32)  # by the size of the group just played
    facing = np.empty((_HANDS, 2 * SIZES + 2), np.float32)  # by the tunnel, with no shot
    waiting = np.empty((_HANDS, 2 * SIZES), np.float32)  # as `played`, after the draw
    for row in range(_HANDS):
        for size in range(SIZES):
            played[row, 2 * size] = size_of(hands[row]) + 1 + (size == 0)
            played[row, 2 * size + 1] = 1
    for turn in range(TURNS):
        if turn:
            _wait(hands, after_laying, facing, waiting)
            _draw(after_drawing, waiting, played)
        if turn == 1:
            _note_draw_gains(after_laying, after_drawing, waiting, solitaire)
        store(played, 0, load(played, 0, 16) * 0)  # the empty hand has escaped
        _play(after_laying, played, facing)
        for row in range(_HANDS):
            for size in range(SIZES + 1):
                place = size * OUTCOMES + 2 * turn
                solitaire[row, place] = min(facing[row, 2 * size] * PER_CARD + 0.5, 255)
                solitaire[row, place + 1] = facing[row, 2 * size + 1] * CERTAIN + 0.5


@inline
def _neighbours() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's hand, and the rows after laying and after drawing each card: -1 if it cannot."""
    hands = np.zeros(_HANDS, np.int64)
    after_laying = np.empty((_HANDS, CARDS), np.int32)
    after_drawing = np.empty((_HANDS, CARDS), np.int32)
    for row in range(_HANDS):  # smaller hands come first
        hand = hands[row]
        for card in range(CARDS):
            laid = card if held(hand, card) else LEADER
            after_laying[row, card] = row_of(hand - one_card(laid)) if held(hand, laid) else -1
            after_drawing[row, card] = -1
            if size_of(hand) < LARGEST_HAND:
                after_drawing[row, card] = row_of(hand + one_card(card))
                hands[after_drawing[row, card]] = hand + one_card(card)
    return hands, after_laying, after_drawing


@inline
def _list_groups(after_laying: np.ndarray, row: int, found: np.ndarray) -> int:
    """Fill `found` with the size of each group in the hand and the row it leaves; count them."""
    count = 0
    for low in range(VALUES):
        for step in range(2):  # sets, then runs
            left = after_laying[row, low]
            for size in range(1, SIZES + 2):
                if left < 0:
                    break
                found[count, 0] = size
                found[count, 1] = left
                count += size > step
                card = low + size * step
                left = after_laying[index(left), card] if card < VALUES else -1
    return count


@inline
def _play(after_laying: np.ndarray, played: np.ndarray, facing: np.ndarray) -> None:
    """Fill `facing` from `played`: the best group that each tunnel allows, or a pass."""
    found = np.empty((16 * SIZES + 16, 2), np.uint32)
    best = np.empty((SIZES + 2, 2), np.float32)
    for row in range(_HANDS):
        best[:] = _IMPOSSIBLE
        for i in range(_list_groups(after_laying, row, found)):
            size = found[i, 0]
            outcome = load(played, 2 * (found[i, 1] * SIZES + min(size, SIZES - 1)), 2)
            store(best, 2 * size, least(load(best, 2 * size, 2), outcome))
        for tunnel in range(SIZES + 1):
            fewest, largest = window(tunnel)
            outcome = least(load(best, 2 * fewest, 2), load(best, 2 * largest, 2))
            outcome = least(outcome, load(best, 2 * fewest + 2, 2))
            if tunnel or not row:
                outcome = least(outcome, load(played, 2 * SIZES * row, 2))  # a pass
            store(facing, 2 * (row * (SIZES + 1) + tunnel), outcome)


@inline
def _wait(
    hands: np.ndarray, after_laying: np.ndarray, facing: np.ndarray, waiting: np.ndarray
) -> None:
    """Fill `waiting` from `facing`: the mean over the next tunnel, and the shots that it takes."""
    width = facing.shape[1]
    outcomes = np.empty(2 * SIZES, np.float32)
    for row in range(_HANDS):
        certain = load(facing, row * width, 16)
        if held(hands[row], LEADER):
            certain = least(certain, load(facing, after_laying[row, LEADER] * width + 2, 16))
        mean = certain
        for card in range(VALUES):
            if held(hands[row], card):
                shot = load(facing, after_laying[row, card] * width + 2, 16)
                mean = mean - most(certain - shot, 0) * _SHOT_CHANCE
        store(outcomes, 0, most(mean, 0))
        store(outcomes, 0, load(facing, row * width, 2))  # an empty tunnel takes no shot
        for size in range(SIZES):
            mean_pair = load(outcomes, 0, 2) * _NEXT[size, 0]
            for tunnel in range(1, SIZES):
                mean_pair = mean_pair + load(outcomes, 2 * tunnel, 2) * _NEXT[size, tunnel]
            store(waiting, 2 * (row * SIZES + size), mean_pair)


@inline
def _draw(after_drawing: np.ndarray, waiting: np.ndarray, played: np.ndarray) -> None:
    """Fill `played` from `waiting`: the mean over the card that is drawn."""
    for row in range(_HANDS):
        best = second = mean = load(waiting, row * 2 * SIZES, 16)
        if after_drawing[row, 0] >= 0:
            best = second = mean + _IMPOSSIBLE
            mean = mean * 0
            for card in range(VALUES):
                drawn = load(waiting, after_drawing[row, card] * 2 * SIZES, 16)
                second = least(second, most(best, drawn))
                best = least(best, drawn)
                mean = mean + drawn * (1 / VALUES)
        store(played, row * 2 * SIZES, best * _BEST_DRAW + second * _SECOND_DRAW + mean * _ANY_DRAW)
        played[row, 0] += 0.5  # the second card of a pass


@inline
def _note_draw_gains(
    after_laying: np.ndarray, after_drawing: np.ndarray, waiting: np.ndarray, solitaire: np.ndarray
) -> None:
    """Fill in each row's DRAW_GAINS."""
    costs = np.zeros((_HANDS, VALUES), np.float32)  # with each draw, after a group of three
    for row in range(1, _HANDS):
        for card in range(VALUES):
            drawn = after_drawing[row, card] if after_drawing[row, card] >= 0 else row
            costs[row, card] = waiting[drawn, 6] + _ESCAPE * waiting[drawn, 7]
    found = np.empty((16 * SIZES + 16, 2), np.uint32)
    best = np.empty((SIZES + 2, VALUES), np.float32)
    for row in range(_HANDS):
        for size in range(SIZES + 2):
            store(best, size * VALUES, load(costs, row * VALUES, 8) + 1)  # a pass
        for i in range(_list_groups(after_laying, row, found)):
            place = found[i, 0] * VALUES
            store(best, place, least(load(best, place, 8), load(costs, found[i, 1] * VALUES, 8)))
        mean = load(best, 0, 8) * 0
        for tunnel in range(SIZES):
            fewest, largest = window(tunnel)
            cost = least(load(best, VALUES * fewest, 8), load(best, VALUES * largest, 8))
            cost = least(cost, load(best, VALUES * (fewest + 1), 8))
            mean = mean + cost * _USUAL[tunnel]
        store(best, 0, mean)
        usual = best[0].sum() / VALUES
        for card in range(VALUES):
            solitaire[row, DRAW_GAINS + card] = min(max(usual - best[0, card], 0) * 64 + 0.5, 255)
