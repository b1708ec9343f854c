"""A game as plain data: one struct of a few hundred bytes, its options and seed included.

Suits do not exist, so a hand is nine counts. A card is an index into them: value v is card v - 1,
and card 8 is the leader. Only the deck has an order.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import common_fields, seat_after

SEATS = 5
VALUES = 8
LEADER = 8
CARDS = 9
LARGEST_SET = 16
LARGEST_PACK = VALUES * LARGEST_SET
NUM_ACTIONS = 176
POINT_VALUE = -1 / 12  # the margin reward for a point of one's own

# Who opens a round: the choices of the option `opener`.
OPENERS = ("rotate", "most_points", "fewest_points")
ROTATE, MOST_POINTS, FEWEST_POINTS = range(len(OPENERS))

# The decisions of a turn.
PHASES = ("turn", "after_shot", "draw", "optional_draw", "pass_draw", "last_pass_draw")
TURN, AFTER_SHOT, DRAW, OPTIONAL_DRAW, PASS_DRAW, LAST_PASS_DRAW = range(len(PHASES))

STATE = np.dtype(
    [
        *common_fields(SEATS, NUM_ACTIONS),
        # Options
        ("rounds", np.int8),
        ("hand_size", np.int8),
        ("cell_size", np.int8),
        ("copies", np.int8),
        ("leaders", np.int8),
        ("highest_value", np.int8),
        ("escapes_to_end", np.int8),
        ("pass_on_empty_tunnel", np.bool_),
        ("opener_rule", np.int8),
        # Progress
        ("round", np.int8),  # from 1
        ("phase", np.int8),
        ("escaped", np.int8),  # players who are out of this round
        ("escapes", np.int8, (SEATS,)),  # rounds that each seat has escaped from
        ("daybreaks", np.int8),  # rounds that daybreak has ended
        # Cards
        ("hands", np.int8, (SEATS, CARDS)),
        ("hand_sizes", np.int8, (SEATS,)),
        ("known", np.int8, (SEATS, CARDS)),  # taken from the cell and surely still held
        ("cell", np.int8, (CARDS,)),
        ("cell_gaps", np.int8),  # taken from the cell in this turn
        ("played", np.int8, (CARDS,)),  # in this round, the tunnel's cards included
        ("tunnel_size", np.int8),
        ("tunnel_low", np.int8),  # lowest and highest declared card; equal for a set
        ("tunnel_high", np.int8),
        ("tunnel_leaders", np.int8, (VALUES,)),  # how many leaders stand for each value
        ("deck_size", np.int8),
        ("deck", np.int8, (LARGEST_PACK,)),  # the top card is deck[deck_size - 1]
    ],
    align=True,
)


def blank_state(options: Mapping[str, Any]) -> np.ndarray:
    states = np.zeros(1, STATE)
    for name, value in options.items():
        if name == "opener":
            states["opener_rule"] = OPENERS.index(value)
        else:
            states[name] = value
    return states


@inline
def in_pack(state: Struct, card: int) -> int:
    """How many of a card the game is played with."""
    if card == LEADER:
        return state.leaders
    return state.copies if card < state.highest_value else 0


@inline
def next_player(state: Struct, seat: int) -> int:
    """The next seat that has not escaped."""
    seat = seat_after(state, seat, 1)
    while state.hand_sizes[seat] == 0:
        seat = seat_after(state, seat, 1)
    return seat


TABLE_SIZES = range(2, SEATS + 1)


def pack_size(options: Any) -> int:
    """From the options, or from a state, which holds them."""
    return int(options["copies"]) * int(options["highest_value"]) + int(options["leaders"])


def dealt_deck_size(options: Mapping[str, Any]) -> int:
    return pack_size(options) - options["num_players"] * options["hand_size"] - options["cell_size"]
