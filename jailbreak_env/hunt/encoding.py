"""The observation vector, and the rest of the table, which `state()` adds to it.

Seats are counted from the observer: 0 is the observer and 1 the next to play. Seats that a table
lacks stay zero. Counts are divided by powers of two, so they can be read back exactly.
"""

from jailbreak_env.hunt.hidden import find_odds
from jailbreak_env.hunt.rules import best_in_pot
from jailbreak_env.hunt.state import (
    ALL_POINTS,
    CARDS,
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
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import seat_after, steps_to
from jailbreak_env.kernels.vectors import Layout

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
