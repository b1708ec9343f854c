"""The line between what the seats know and what they do not. They all know the same.

The unseen cards are not all alike. A convict that a red jack freed cannot be a face-down card
that was dealt, or put out of play, before that shuffle. So the state notes at which shuffle each
unseen card joined the reserve (`unseen_since`), and at which each face-down card left it
(`dealt_at`, `out_at`). Every arrangement that respects those numbers is equally likely.
"""

from typing import Any

from jailbreak_env.hunt.rules import find_legal, take_top_card
from jailbreak_env.hunt.state import CARDS, FACE_DOWN, NONE
from jailbreak_env.kernels.chance import derive, shuffle
from jailbreak_env.kernels.compile import Struct, inline


@inline
def hide(state: Struct, _seat: int) -> None:
    """Erase every face-down card, the seat's own included."""
    for seat in range(state.num_players):
        if state.hands[seat] != NONE:
            state.hands[seat] = FACE_DOWN
    for place in range(CARDS):
        state.reserve[place] = state.out[place] = FACE_DOWN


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
