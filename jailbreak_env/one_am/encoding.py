"""What a seat knows and what it does not: the observation, and the cards that `state()` adds.

Seats are counted from the observer: 0 is the observer and 1 the next to play. Seats that a table
lacks stay zero. Counts are divided by powers of two, so they can be read back exactly.
"""

from typing import Any

import numpy as np

from jailbreak_env.kernels.chance import shuffle
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import seat_after, steps_to
from jailbreak_env.kernels.vectors import Layout, add_scaled
from jailbreak_env.one_am.rules import find_legal, opener, tunnel_shots
from jailbreak_env.one_am.state import CARDS, LARGEST_PACK, LEADER, PHASES, SEATS, VALUES, in_pack


@inline
def hide(state: Struct, seat: int) -> None:
    """Cut the other hands down to the cards that everyone saw them take, and blank the deck."""
    for other in range(state.num_players):
        if other != seat:
            for card in range(CARDS):
                state.hands[other, card] = state.known[other, card]
    for place in range(LARGEST_PACK):
        state.deck[place] = 0


@inline
def unplaced(state: Struct, card: int) -> int:
    """How many of a card `hide` erased."""
    count = in_pack(state, card) - state.played[card] - state.cell[card]
    for seat in range(state.num_players):
        count -= state.hands[seat, card]
    return count


@inline
def sample(state: Struct, seed: Any) -> None:
    """Shuffle the erased cards, and deal them into the gaps in the hands. The rest is the deck."""
    size = 0
    for card in range(CARDS):
        for _ in range(unplaced(state, card)):
            state.deck[size] = card
            size += 1
    shuffle(state.deck, size, seed)
    for seat in range(state.num_players):
        gaps = state.hand_sizes[seat]
        for card in range(CARDS):
            gaps -= state.hands[seat, card]
        for _ in range(gaps):
            size -= 1
            state.hands[seat, state.deck[size]] += 1
    find_legal(state)


LEVELS = 4  # of `hand_at_least`
STEPS = 8  # of the one-hot sizes; larger sizes share the last step
MOST_SCORE = 100 * LARGEST_PACK

HALF, QUARTER, EIGHTH = np.float32(1 / 2), np.float32(1 / 4), np.float32(1 / 8)
SIXTEENTH = np.float32(1 / 16)

OBSERVATION = Layout(
    hand=(CARDS, 4),
    hand_at_least=((CARDS, LEVELS), 1),
    cell=(CARDS, 8),
    tunnel=(VALUES, 8),
    tunnel_size=(STEPS, 1),
    tunnel_shots=(VALUES, 1),
    played=(CARDS, 4),
    unseen=(CARDS, 4),
    known=((SEATS - 1, CARDS), 8),
    phase=(len(PHASES), 1),
    to_move=(SEATS, 1),
    seated=(SEATS, 1),
    escaped=(SEATS, 1),
    hand_sizes=(SEATS, 16),
    small_hands=((SEATS, LEVELS), 1),
    deck_size=(1, 8),
    small_deck=(STEPS, 1),
    escapes_left=(1, 2),
    opener=(SEATS, 1),
    round=(2, 50),
    scores=(SEATS, MOST_SCORE / 16),
)

HIDDEN = Layout(
    hands=((SEATS - 1, CARDS), 8),
    seat=(SEATS, 1),
    deck=(LARGEST_PACK, CARDS / 8),
)

# Row n of the first is n ones, then zeros; row n of the second is the bits of n.
_FIRST = np.tri(VALUES + 1, VALUES, -1, np.int8)
_BITS = (np.arange(1 << VALUES)[:, None] >> np.arange(VALUES) & 1).astype(np.int8)


@inline
def observe(state: Struct, seat: int, out: Struct) -> None:
    observe_cards(state, seat, out)
    observe_tunnel(state, out)
    observe_seats(state, seat, out)
    out.deck_size[0] = np.float32(state.deck_size) * SIXTEENTH
    out.small_deck[min(state.deck_size, STEPS - 1)] = state.deck_size < STEPS
    out.escapes_left[0] = np.float32(state.escapes_to_end - state.escaped) * HALF
    out.round[0] = np.float32(state.round - 1) * HALF
    out.round[1] = np.float32(state.rounds - state.round) * HALF
    out.opener[steps_to(state, seat, opener(state))] = 1
    if not state.is_over:
        out.phase[state.phase] = 1
        out.to_move[steps_to(state, seat, state.to_move)] = 1


@inline
def observe_cards(state: Struct, seat: int, out: Struct) -> None:
    hand = state.hands[seat]
    add_scaled(out.hand, hand, QUARTER, CARDS)
    for card in range(CARDS):
        add_scaled(out.hand_at_least[card], _FIRST[min(hand[card], LEVELS)], 1, LEVELS)
    add_scaled(out.cell, state.cell, HALF, CARDS)
    add_scaled(out.played, state.played, QUARTER, CARDS)

    # Unseen is the pack, less every card that the seat can place.
    add_scaled(out.unseen, _FIRST[state.highest_value], state.copies * QUARTER, VALUES)
    out.unseen[LEADER] = state.leaders * QUARTER
    add_scaled(out.unseen, hand, -QUARTER, CARDS)
    add_scaled(out.unseen, state.cell, -QUARTER, CARDS)
    add_scaled(out.unseen, state.played, -QUARTER, CARDS)
    for steps in range(1, state.num_players):
        known = state.known[seat_after(state, seat, steps)]
        add_scaled(out.known[steps - 1], known, HALF, CARDS)
        add_scaled(out.unseen, known, -QUARTER, CARDS)


@inline
def observe_tunnel(state: Struct, out: Struct) -> None:
    out.tunnel_size[min(state.tunnel_size, STEPS - 1)] = 1
    values = (2 << state.tunnel_high) - (1 << state.tunnel_low)
    each = np.float32(state.tunnel_size if state.tunnel_low == state.tunnel_high else 1)
    add_scaled(out.tunnel, _BITS[values], each * HALF, VALUES)
    add_scaled(out.tunnel_shots, _BITS[tunnel_shots(state)], 1, VALUES)


@inline
def observe_seats(state: Struct, seat: int, out: Struct) -> None:
    for steps in range(state.num_players):
        other = seat_after(state, seat, steps)
        size = state.hand_sizes[other]
        out.seated[steps] = 1
        out.escaped[steps] = size == 0
        out.hand_sizes[steps] = np.float32(size) * EIGHTH
        if 0 < size <= LEVELS:
            out.small_hands[steps, size - 1] = 1
        out.scores[steps] = np.float32(state.scores[other]) * SIXTEENTH


@inline
def reveal(state: Struct, out: Struct) -> None:
    for steps in range(1, state.num_players):
        other = seat_after(state, state.to_move, steps)
        for card in range(CARDS):
            out.hands[steps - 1, card] = np.float32(state.hands[other, card]) * HALF
    out.seat[state.to_move] = 1
    for depth in range(state.deck_size):
        out.deck[depth] = np.float32(state.deck[state.deck_size - 1 - depth] + 1) * EIGHTH
