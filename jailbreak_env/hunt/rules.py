"""The rules of Hunt.

A hunt: from the opener, each seat passes or turns up its card. The move of the last seat also
settles the pot and deals new cards, so every decision is the same choice between two actions.
"""

from typing import Any

from jailbreak_env.hunt.state import (
    CARDS,
    HUNT,
    IS_RED_ACE,
    IS_RED_JACK,
    NONE,
    PASS,
    POINTS,
    QUOTA,
    SEATS,
    STRENGTH,
    rank,
)
from jailbreak_env.kernels.chance import derive, shuffle
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import seat_after
from jailbreak_env.kernels.legal import allow, forbid_all


@inline
def start(state: Struct, seed: Any) -> None:
    state.hunts = state.opener = state.to_move = 0
    state.reserve_size = state.out_size = 0
    for seat in range(SEATS):
        state.hands[seat] = state.pot[seat] = NONE
        state.convicts[seat] = state.dealt_at[seat] = state.times_hunted[seat] = 0
    state.shuffles += 1
    for card in range(CARDS):
        add_to_reserve(state, card)
    shuffle_reserve(state)
    deal(state)
    forget_last_move(state)
    find_legal(state)


@inline
def find_legal(state: Struct) -> None:
    forbid_all(state)
    if not state.is_over:
        allow(state, PASS, 1)
        allow(state, HUNT, 1)


@inline
def apply(state: Struct, action: int, _detail: int) -> bool:
    """Make a move, and return whether it changed a score or ended the game."""
    forget_last_move(state)
    if action == HUNT:
        turn_up(state, state.to_move)
    return end_turn(state)


@inline
def end_turn(state: Struct) -> bool:
    following = seat_after(state, state.to_move, 1)
    if following == state.opener:
        finish_hunt(state)
    else:
        state.to_move = following
    find_legal(state)
    scored = state.is_over
    for seat in range(state.num_players):
        scored |= state.points[seat] != 0
    return scored


@inline
def finish_move(_state: Struct, _scores: bool) -> None:
    """Hunt has no rounds to deal, so `apply` leaves nothing to do."""


@inline
def forget_last_move(state: Struct) -> None:
    state.last_card = state.last_winner = NONE
    state.last_change = state.last_hunters = state.last_pot_size = 0
    for seat in range(SEATS):
        state.points[seat] = 0


# Piles


@inline
def add_to_reserve(state: Struct, card: int) -> None:
    state.reserve[state.reserve_size] = card
    state.reserve_size += 1
    state.unseen_since[card] = state.shuffles


@inline
def shuffle_reserve(state: Struct) -> None:
    shuffle(state.reserve, state.reserve_size, derive(state.seed, state.shuffles))


@inline
def take_top_card(state: Struct) -> int:
    state.reserve_size -= 1
    return state.reserve[state.reserve_size]


@inline
def imprison(state: Struct, seat: int, card: int) -> None:
    state.prisons[seat, state.convicts[seat]] = card
    state.convicts[seat] += 1
    state.scores[seat] += POINTS[card]
    state.points[seat] += POINTS[card]


@inline
def release(state: Struct, seat: int) -> int:
    """Take the top convict from a prison."""
    state.convicts[seat] -= 1
    card = state.prisons[seat, state.convicts[seat]]
    state.scores[seat] -= POINTS[card]
    state.points[seat] -= POINTS[card]
    return card


# Turning up a card


@inline
def turn_up(state: Struct, seat: int) -> None:
    card = state.hands[seat]
    before = state.convicts[seat]
    state.hands[seat] = NONE
    state.dealt_at[seat] = state.unseen_since[card] = 0
    state.times_hunted[seat] += 1
    state.last_card = card
    if IS_RED_JACK[card]:
        free_convicts(state, seat)
        imprison(state, seat, card)
        state.last_change = -before
        return
    state.pot[seat] = card
    if IS_RED_ACE[card]:
        if before > QUOTA:
            give_half(state, seat)
        else:
            fill_quota(state, seat)
        state.last_change = state.convicts[seat] - before


@inline
def free_convicts(state: Struct, seat: int) -> None:
    state.shuffles += 1
    while state.convicts[seat] > 0:
        add_to_reserve(state, release(state, seat))
    shuffle_reserve(state)


@inline
def give_half(state: Struct, seat: int) -> None:
    for given in range(state.convicts[seat] // 2):
        other = seat_after(state, seat, 1 + given % (state.num_players - 1))
        imprison(state, other, release(state, seat))


@inline
def fill_quota(state: Struct, seat: int) -> None:
    for _lap in range(QUOTA):
        for steps in range(1, state.num_players):
            other = seat_after(state, seat, steps)
            if state.convicts[seat] < QUOTA and state.convicts[other] > 0:
                imprison(state, seat, release(state, other))


# The end of a hunt, and of the game


@inline
def finish_hunt(state: Struct) -> None:
    winner = settle_pot(state)
    if not anyone_hunted(state):
        state.out[state.out_size] = take_top_card(state)
        state.out_at[state.out_size] = state.shuffles
        state.out_size += 1
    deal(state)
    state.opener = seat_after(state, state.opener, 1) if winner == NONE else winner
    state.hunts += 1
    state.truncated = state.reserve_size > 0 and state.hunts >= state.max_hunts
    state.is_over = state.reserve_size == 0 or state.truncated
    if not state.is_over:
        state.to_move = state.opener


@inline
def anyone_hunted(state: Struct) -> bool:
    hunted = False
    for seat in range(state.num_players):
        hunted |= state.hands[seat] == NONE
    return hunted


@inline
def best_in_pot(state: Struct) -> tuple[int, int]:
    """The strength of the best card in the pot, or -1, and how many cards have it."""
    best = -1
    count = 0
    for seat in range(state.num_players):
        if state.pot[seat] != NONE:
            strength = STRENGTH[state.pot[seat]]
            if strength > best:
                best = strength
                count = 0
            count += strength == best
    return best, count


@inline
def settle_pot(state: Struct) -> int:
    """Give the pot to its winner, and return that seat, or NONE if the pot is empty."""
    best, tied = best_in_pot(state)
    # From here on, `state.pot` holds the latest card of each seat that can still win.
    for steps in range(state.num_players):
        seat = seat_after(state, state.opener, steps)
        if state.pot[seat] != NONE:
            pile_on_pot(state, state.pot[seat])
            if STRENGTH[state.pot[seat]] < best:
                state.pot[seat] = NONE
    state.last_hunters = state.last_pot_size
    while 1 < tied <= state.reserve_size:
        tied = break_tie(state)

    winner = NONE
    for steps in range(state.num_players):
        seat = seat_after(state, state.opener, steps)
        if winner == NONE and state.pot[seat] != NONE:
            winner = seat
        state.pot[seat] = NONE
    for place in range(state.last_pot_size):
        imprison(state, winner, state.last_pot[place])
    state.last_winner = winner
    return winner


@inline
def break_tie(state: Struct) -> int:
    """Turn a card for each tied seat, and count those still tied. Only its rank matters."""
    best = -1
    tied = 0
    for steps in range(state.num_players):
        seat = seat_after(state, state.opener, steps)
        if state.pot[seat] != NONE:
            card = take_top_card(state)
            state.pot[seat] = card
            state.unseen_since[card] = 0
            pile_on_pot(state, card)
            best = max(best, rank(card))
    for seat in range(state.num_players):
        if state.pot[seat] != NONE and rank(state.pot[seat]) < best:
            state.pot[seat] = NONE
        tied += state.pot[seat] != NONE
    return tied


@inline
def pile_on_pot(state: Struct, card: int) -> None:
    state.last_pot[state.last_pot_size] = card
    state.last_pot_size += 1


@inline
def deal(state: Struct) -> None:
    """Give a face-down card to each seat that has none, while the reserve lasts."""
    for steps in range(state.num_players):
        seat = seat_after(state, state.opener, steps)
        if state.hands[seat] == NONE and state.reserve_size > 0:
            state.hands[seat] = take_top_card(state)
            state.dealt_at[seat] = state.shuffles
