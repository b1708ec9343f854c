"""A game as plain data: one struct, its options and seed included.

A card is `4 * rank + suit`, with ranks from 0 (a deuce) to 12 (an ace). A pile is an array and a
size, with its top card last.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.kernels.compile import inline
from jailbreak_env.kernels.hooks import common_fields

SEATS = 10
RANKS, SUITS, CARDS = 13, 4, 52
DEUCE, JACK, ACE = 0, 9, 12
CLUBS, DIAMONDS, HEARTS, SPADES = range(SUITS)
NONE = -1  # no card, or no seat
FACE_DOWN = CARDS  # in a view, a card that is there but unseen
POINT_VALUE = 1 / 12  # the margin reward for a point of one's own
QUOTA = 12  # the number of convicts that a red ace measures a prison against

# The two actions: keep the face-down card, or turn it up.
NAMES = ("pass", "hunt")
PASS, HUNT = range(len(NAMES))

STATE = np.dtype(
    [
        *common_fields(SEATS, len(NAMES)),
        # Options
        ("max_hunts", np.int16),
        # Progress
        ("hunts", np.int16),  # finished ones
        ("times_hunted", np.int16, (SEATS,)),
        ("opener", np.int8),
        # Face-up cards
        ("pot", np.int8, (SEATS,)),  # each seat's card in it, or NONE
        ("convicts", np.int8, (SEATS,)),  # the size of each prison
        ("prisons", np.int8, (SEATS, CARDS)),
        # Face-down cards
        ("hands", np.int8, (SEATS,)),  # NONE once the seat has hunted
        ("reserve_size", np.int8),
        ("reserve", np.int8, (CARDS,)),
        ("out_size", np.int8),
        ("out", np.int8, (CARDS,)),  # out of play
        # What everyone knows about them, as numbers of shuffles: see encoding.py
        ("unseen_since", np.int16, (CARDS,)),  # 0 for a face-up card
        ("dealt_at", np.int16, (SEATS,)),  # 0 for no card
        ("out_at", np.int16, (CARDS,)),
        # What the latest move did, which the table no longer shows
        ("last_card", np.int8),  # the card turned, or NONE
        ("last_change", np.int8),  # convicts that it brought its hunter, or cost if negative
        ("last_winner", np.int8),  # who took the pot, or NONE
        ("last_hunters", np.int8),  # how many of the pot's cards were not tie-breaks
        ("last_pot_size", np.int8),
        ("last_pot", np.int8, (CARDS,)),
    ],
    align=True,
)


def blank_state(options: Mapping[str, Any]) -> np.ndarray:
    states = np.zeros(1, STATE)
    for name, value in options.items():
        states[name] = value
    for name in ("pot", "hands", "last_card", "last_winner"):
        states[name] = NONE
    return states


_RANK, _SUIT = np.divmod(np.arange(CARDS), SUITS)
IS_RED = (_SUIT == DIAMONDS) | (_SUIT == HEARTS)
IS_RED_JACK = IS_RED & (_RANK == JACK)
IS_RED_ACE = IS_RED & (_RANK == ACE)
# How a hunter's card compares in the pot: by rank, with the black aces above the red.
STRENGTH = _RANK + (~IS_RED & (_RANK == ACE))
STRENGTHS = RANKS + 1
POINTS = 1 + 3 * (_SUIT == DIAMONDS) + 2 * IS_RED_ACE + 4 * (_RANK == DEUCE)
ALL_POINTS = int(POINTS.sum())


@inline
def rank(card: int) -> int:
    return card // SUITS


TABLE_SIZES = range(2, SEATS + 1)
