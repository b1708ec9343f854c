"""Dealing the hidden cards in proportion to given odds of each hand."""

import numpy as np

from jailbreak_agents.search.evidence import HAND, describe_hand
from jailbreak_env.kernels.chance import NEXT_GAME, derive
from jailbreak_env.kernels.compile import Struct, inline, kernel
from jailbreak_env.one_am.encoding import sample
from jailbreak_env.one_am.state import LARGEST_PACK, SEATS

SWAPS = 12  # that are proposed for each hidden card
DECK = -1  # as the holder of a card

_HAND = HAND.dtype
_HAND_SIZE = HAND.size


@kernel
def draw_worlds(
    view: np.ndarray, slopes: np.ndarray, passed_up: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Metropolis sampling: from a uniform deal, swap hidden cards among the hands and the deck.

    A hand's log-odds are its HAND features times its seat's `slopes`, `[SEATS, HAND.size]`.
    """
    worlds = np.empty(len(seeds), view.dtype)
    holders = np.empty(LARGEST_PACK, np.int64)
    features = np.empty(_HAND_SIZE, np.float32)
    odds = np.zeros(SEATS)
    record = np.frombuffer(features, _HAND)[0]
    deck = count = view[0].deck_size
    # `sample` leaves the hidden hands in `world.deck`, above the deck and the last seat first.
    holders[:deck] = DECK
    for seat in range(view[0].num_players - 1, -1, -1):
        hidden = view[0].hand_sizes[seat] - view[0].hands[seat].sum()
        holders[count : count + hidden] = seat
        count = count + hidden

    for i in range(len(seeds)):
        worlds[i] = view[0]
        world = worlds[i]
        sample(world, derive(seeds[i], 0))
        for seat in range(world.num_players):
            odds[seat] = log_odds(world, seat, slopes, passed_up, record, features)
        for step in range(SWAPS * (count - deck)):
            # One random number gives a card of a hand, any hidden card, and the chance to accept.
            bits = derive(seeds[i], step + 1)
            a = deck + np.int64(bits & np.uint64(0xFFFFF)) % (count - deck)
            b = np.int64(bits >> np.uint64(20) & np.uint64(0xFFFFF)) % count
            one = holders[a]
            other = holders[b]
            if one == other or world.deck[a] == world.deck[b]:
                continue
            swap(world, a, b, one, other)
            first = log_odds(world, one, slopes, passed_up, record, features)
            gain = first - odds[one]
            second = 0.0
            if other != DECK:
                second = log_odds(world, other, slopes, passed_up, record, features)
                gain += second - odds[other]
            if (bits >> np.uint64(40)) * 2.0**-24 >= np.exp(gain):
                swap(world, a, b, one, other)
                continue
            odds[one] = first
            if other != DECK:
                odds[other] = second
        world.seed = derive(seeds[i], NEXT_GAME)
    return worlds


@inline
def swap(world: Struct, a: int, b: int, one: int, other: int) -> None:
    """Exchange the cards at two places of `world.deck`, which `one` and `other` hold."""
    world.deck[a], world.deck[b] = world.deck[b], world.deck[a]
    world.hands[one, world.deck[a]] += 1
    world.hands[one, world.deck[b]] -= 1
    if other != DECK:
        world.hands[other, world.deck[b]] += 1
        world.hands[other, world.deck[a]] -= 1


@inline
def log_odds(
    world: Struct,
    seat: int,
    slopes: np.ndarray,
    passed_up: np.ndarray,
    record: Struct,
    features: np.ndarray,
) -> float:
    """`record` and `features` are the same scratch memory."""
    describe_hand(world, seat, passed_up[seat], record)
    total = 0.0
    for j in range(len(features)):
        total += slopes[seat, j] * features[j]
    return total
