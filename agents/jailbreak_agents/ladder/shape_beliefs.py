"""The sampler of `master-v0`, which weighs hidden hands by their shape and reads no history."""

import numpy as np

from jailbreak_agents.features.hands import fewest_groups, largest_group
from jailbreak_env.engine.log import EventLog
from jailbreak_env.kernels.chance import NEXT_GAME, derive
from jailbreak_env.kernels.compile import Struct, inline, kernel
from jailbreak_env.one_am.encoding import sample
from jailbreak_env.one_am.state import CARDS, LEADER

DEALS = 64  # uniform deals that a world is picked from
# Log-odds of the hands in `champion-v0`'s self-play, frozen with `master-v0`. A leader counts
# against a hand only because it adds one to the largest group.
EACH_LEADER = -0.7
EACH_GROUP = -1.0
EACH_OF_LARGEST = 1.35


class ShapeBeliefs:
    """Hidden cards as good play leaves them.

    Players shed loose cards and keep large groups, so a uniform deal gives them far worse hands
    than they hold. Each world is drawn from several uniform deals, by how likely their hands are.
    """

    reads_history = False
    settings = (DEALS,)

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        return pick_worlds(view, seeds, DEALS)


@kernel
def pick_worlds(view: np.ndarray, seeds: np.ndarray, deals: int) -> np.ndarray:
    """A playable state for each seed, picked from `deals` uniform ones."""
    worlds = np.empty(len(seeds), view.dtype)
    scratch = np.empty(1, view.dtype)
    for i in range(len(seeds)):
        total = 0.0
        for deal in range(deals):
            scratch[0] = view[0]
            sample(scratch[0], derive(seeds[i], 2 * deal))
            odds = np.exp(log_odds_of_shapes(scratch[0]))
            total += odds
            if (derive(seeds[i], 2 * deal + 1) >> np.uint64(11)) * 2.0**-53 * total <= odds:
                worlds[i] = scratch[0]
        worlds[i].seed = derive(seeds[i], NEXT_GAME)
    return worlds


@inline
def log_odds_of_shapes(state: Struct) -> float:
    """Of the other seats' hands. It grows from zero as the round is played."""
    played = 0
    total = 0.0
    for card in range(CARDS):
        played += state.played[card]
    for seat in range(state.num_players):
        if seat != state.to_move:
            hand = state.hands[seat]
            total += EACH_LEADER * hand[LEADER] + EACH_GROUP * fewest_groups(hand)
            total += EACH_OF_LARGEST * largest_group(hand)
    return total * min(played / (state.hand_size * state.num_players), 1.0)
