"""What the seats know and what they do not: the observation, and the cards that `state()` adds.

All seats know the same. But the unseen cards are not all alike: a convict that a red jack freed
cannot be a face-down card that was dealt, or put out of play, before that shuffle. So the state
notes at which shuffle each unseen card joined the reserve (`unseen_since`), and at which each
face-down card left it (`dealt_at`, `out_at`). Every arrangement that respects those numbers is
equally likely.

Seats are counted from the observer: 0 is the observer and 1 the next to play. Seats that a table
lacks stay zero. Counts are divided by powers of two, so they can be read back exactly.
"""

from typing import Any

from jailbreak_env.hunt.rules import best_in_pot, find_legal, take_top_card
from jailbreak_env.hunt.state import (
    ALL_POINTS,
    CARDS,
    FACE_DOWN,
    IS_RED_ACE,
    IS_RED_JACK,
    NONE,
    POINTS,
    RANKS,
    SEATS,
    STRENGTH,
    STRENGTHS,
    SUITS,
    rank,
)
from jailbreak_env.kernels.chance import derive, shuffle
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import seat_after, steps_to
from jailbreak_env.kernels.vectors import Layout


@inline
def hide(state: Struct, _seat: int) -> None:
    """Erase every face-down card, the seat's own included, and what lies past a pile's end."""
    for seat in range(state.num_players):
        if state.hands[seat] != NONE:
            state.hands[seat] = FACE_DOWN
        state.prisons[seat, state.convicts[seat] :] = 0
    for place in range(CARDS):
        state.reserve[place] = state.out[place] = FACE_DOWN
    state.out_at[state.out_size :] = 0
    state.last_pot[state.last_pot_size :] = 0


@inline
def sample(state: Struct, seed: Any) -> None:
    """Go through the game's shuffles again with the unseen cards alone."""
    state.reserve_size = number = 0
    while number < state.shuffles:
        number = next_shuffle(state, number)
        for card in range(CARDS):
            if state.unseen_since[card] == number:
                state.reserve[state.reserve_size] = card
                state.reserve_size += 1
        shuffle(state.reserve, state.reserve_size, derive(seed, number))
        for seat in range(state.num_players):
            if state.dealt_at[seat] == number:
                state.hands[seat] = take_top_card(state)
        for place in range(state.out_size):
            if state.out_at[place] == number:
                state.out[place] = take_top_card(state)
    find_legal(state)


@inline
def find_odds(state: Struct, seat: int, odds: Any) -> None:
    """Fill a zeroed array with the chance that each card is the seat's face-down card."""
    # Until the last step, `odds` is each card's chance to be among the `left` in the reserve.
    left = number = 0
    while number < state.dealt_at[seat]:
        number = next_shuffle(state, number)
        for card in range(CARDS):
            if state.unseen_since[card] == number:
                odds[card] = 1
                left += 1
        taken = taken_at(state, number)
        if taken > 0:
            share = 1 / left if number == state.dealt_at[seat] else 1 - taken / left
            for card in range(CARDS):
                odds[card] *= share
            left -= taken


@inline
def next_shuffle(state: Struct, after: int) -> int:
    """The next shuffle that bears on an unseen card. A long game has hundreds that do not."""
    number = state.shuffles
    for card in range(CARDS):
        if state.unseen_since[card] > after:
            number = min(number, state.unseen_since[card])
    for seat in range(state.num_players):
        if state.dealt_at[seat] > after:
            number = min(number, state.dealt_at[seat])
    for place in range(state.out_size):
        if state.out_at[place] > after:
            number = min(number, state.out_at[place])
    return number


@inline
def taken_at(state: Struct, number: int) -> int:
    """How many cards that are still unseen left the reserve between this shuffle and the next."""
    taken = 0
    for seat in range(state.num_players):
        taken += state.dealt_at[seat] == number
    for place in range(state.out_size):
        taken += state.out_at[place] == number
    return taken


STEPS = 8  # of `small_reserve`
BEATS, TIES, RED_JACK, RED_ACE = range(4)  # the entries of `outlook`

OBSERVATION = Layout(
    unseen=(CARDS, 1),
    odds=(CARDS, 1),
    outlook=(4, 1),
    pot=(CARDS, 1),
    pot_best=(STRENGTHS, 1),
    pot_points=(1, ALL_POINTS / 8),
    prison=(CARDS, 1),
    seated=(SEATS, 1),
    to_move=(SEATS, 1),
    opener=(SEATS, 1),
    waiting=(SEATS, 1),
    hunted=(SEATS, 1),
    leading=(SEATS, 1),
    convicts=(SEATS, CARDS / 8),
    scores=(SEATS, ALL_POINTS / 16),
    reserve_size=(1, CARDS / 16),
    small_reserve=(STEPS, 1),
    out_size=(1, CARDS / 16),
)

HIDDEN = Layout(
    hands=((SEATS, RANKS + SUITS), 1),
    seat=(SEATS, 1),
    reserve=(CARDS, 1),
    out=(CARDS, 1),
    prison_seat=(CARDS, 1),
    prison_depth=(CARDS, 1),
)


@inline
def observe(state: Struct, seat: int, out: Struct) -> None:
    best, _ = best_in_pot(state)
    if best >= 0:
        out.pot_best[best] = 1
    observe_unseen(state, seat, best, out)
    observe_seats(state, seat, best, out)
    for place in range(state.convicts[seat]):
        out.prison[state.prisons[seat, place]] = 1
    out.reserve_size[0] = state.reserve_size / 16
    if state.reserve_size < STEPS:
        out.small_reserve[state.reserve_size] = 1
    out.out_size[0] = state.out_size / 16


@inline
def observe_unseen(state: Struct, seat: int, best: int, out: Struct) -> None:
    find_odds(state, seat, out.odds)
    beats = ties = red_jack = red_ace = 0.0
    for card in range(CARDS):
        out.unseen[card] = state.unseen_since[card] > 0
        in_pot = out.odds[card] * (not IS_RED_JACK[card])
        beats += in_pot * (STRENGTH[card] > best)
        ties += in_pot * (STRENGTH[card] == best)
        red_jack += out.odds[card] * IS_RED_JACK[card]
        red_ace += out.odds[card] * IS_RED_ACE[card]
    # Rounding can carry a sum of chances past 1.
    out.outlook[BEATS] = min(beats, 1)
    out.outlook[TIES] = min(ties, 1)
    out.outlook[RED_JACK] = min(red_jack, 1)
    out.outlook[RED_ACE] = min(red_ace, 1)


@inline
def observe_seats(state: Struct, seat: int, best: int, out: Struct) -> None:
    moved = steps_to(state, state.opener, state.to_move)
    for steps in range(state.num_players):
        other = seat_after(state, seat, steps)
        out.seated[steps] = 1
        out.convicts[steps] = state.convicts[other] / 8
        out.scores[steps] = state.scores[other] / 16
        if not state.is_over:
            out.to_move[steps] = other == state.to_move
            out.opener[steps] = other == state.opener
            out.waiting[steps] = steps_to(state, state.opener, other) > moved
            out.hunted[steps] = state.hands[other] == NONE
        card = state.pot[other]
        if card != NONE:
            out.pot[card] = 1
            out.pot_points[0] += POINTS[card] / 8
            out.leading[steps] = STRENGTH[card] == best


@inline
def reveal(state: Struct, out: Struct) -> None:
    for steps in range(state.num_players):
        other = seat_after(state, state.to_move, steps)
        card = state.hands[other]
        if card != NONE:
            out.hands[steps, rank(card)] = 1
            out.hands[steps, RANKS + card % SUITS] = 1
        for place in range(state.convicts[other]):
            out.prison_seat[state.prisons[other, place]] = (steps + 1) / 16
            out.prison_depth[state.prisons[other, place]] = (state.convicts[other] - place) / 64
    out.seat[state.to_move] = 1
    for place in range(state.reserve_size):
        out.reserve[state.reserve[place]] = (state.reserve_size - place) / 64
    for place in range(state.out_size):
        out.out[state.out[place]] = 1
