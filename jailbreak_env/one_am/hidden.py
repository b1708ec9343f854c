"""The line between what a seat knows and what it does not."""

from typing import Any

from jailbreak_env.kernels.chance import shuffle
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.one_am.rules import find_legal
from jailbreak_env.one_am.state import CARDS, LARGEST_PACK, in_pack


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
