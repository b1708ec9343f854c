"""Worlds: whole games that a seat cannot tell from the real one, drawn by how likely they are."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from jailbreak_agents.features.hands import fewest_groups, largest_group
from jailbreak_agents.ladder.evidence import HAND, describe_hand, gather
from jailbreak_agents.networks.checkpoint import read_tensors
from jailbreak_agents.networks.policy import weights_digest
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.game_array import MOST_GAMES
from jailbreak_env.engine.log import EventLog
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import NEXT_GAME, POLICIES, derive, derive_seed, derive_seeds
from jailbreak_env.kernels.compile import Struct, inline, kernel
from jailbreak_env.kernels.loops import sample_games
from jailbreak_env.one_am.encoding import sample
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.state import CARDS, LARGEST_PACK, LEADER, SEATS
from jailbreak_env.support.copies import repeated
from jailbreak_env.support.errors import check_flag, check_integer, check_seed

SWAPS = 12  # that are proposed for each hidden card
DEALS = 64  # uniform deals that `ShapeBeliefs` pick a world from
DECK = -1  # as the holder of a card

_HAND, _HAND_SIZE = HAND.dtype, HAND.size


def sample_worlds(
    view: BaseView, count: int, seed: int | None = 0, *, uniform: bool = False, **arguments: Any
) -> Batch:
    """A `Batch` of games that the view's seat could not tell from the real one.

    The hidden cards fit what the others did, as in the play of a champion. With `uniform`, and in
    Hunt, every deal of them is equally likely. `arguments` are the batch's own, such as `reward`.
    """
    if not isinstance(view, BaseView):
        raise ValueError(f"sample_worlds takes one game.view(seat), not a {type(view).__name__}")
    if view.is_over:
        raise ValueError("the game is over, so there is nothing to play on from")
    seed, count = check_seed(seed), check_integer("count", count, 1, MOST_GAMES)
    seeds = derive_seeds(seed, np.arange(count))
    if check_flag("uniform", uniform) or view.spec is not SPEC:
        states = UniformBeliefs().worlds(view.states, view.log, seeds)
    else:
        states = shipped_beliefs().worlds(view.states, view.log, seeds)
    dice = derive_seed(seed, POLICIES)
    return Batch._from_states(view, states, view.log, seed=dice, **arguments)


class Sampler(Protocol):
    """Where a search gets its worlds from."""

    @property
    def reads_history(self) -> bool: ...

    @property
    def settings(self) -> tuple[Any, ...]:
        """All that decides its worlds, for a digest."""

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        """A playable state for each seed. `view` and `log` hold one game, as a seat sees it."""


class UniformBeliefs:
    reads_history, settings = False, ()

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        worlds = repeated(view, len(seeds))
        sample_games(worlds, seeds)
        return worlds


@dataclasses.dataclass(frozen=True)
class Beliefs:
    """Hands that fit what their seats did. `experiments/fit_beliefs.py` fits the weights.

    The log-odds of a hand over a uniform deal are bilinear: in the `evidence` about its seat, and
    in the hand's own features.
    """

    by_value: np.ndarray  # [ON_VALUE, LEVELS]
    by_hand: np.ndarray  # [ON_HAND, the rest of HAND]
    reads_history = True

    @property
    def settings(self) -> tuple[Any, ...]:
        return DEALS, weights_digest("beliefs", vars(self))  # released digests have DEALS here too

    def slopes(self, on_values: np.ndarray, on_hands: np.ndarray) -> np.ndarray:
        """From the evidence about seats, the log-odds that each feature of HAND adds."""
        by_value = (on_values @ self.by_value).reshape(*on_hands.shape[:-1], -1)
        return np.concatenate([by_value, on_hands @ self.by_hand], axis=-1)

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        *evidence, passed_up = gather(view, log.of(0))
        return draw_worlds(view, self.slopes(*evidence), passed_up, seeds)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_tensors(path))


@functools.cache
def shipped_beliefs() -> Beliefs:
    """Those that were fitted to the self-play of `champion-v1`."""
    return Beliefs.read(Path(__file__).parents[1] / "weights" / "beliefs-v1.safetensors")


@kernel
def draw_worlds(
    view: np.ndarray, slopes: np.ndarray, passed_up: np.ndarray, seeds: np.ndarray
) -> np.ndarray:
    """Metropolis sampling: from a uniform deal, swap hidden cards among the hands and the deck."""
    worlds, holders = np.empty(len(seeds), view.dtype), np.empty(LARGEST_PACK, np.int64)
    features, odds = np.empty(_HAND_SIZE, np.float32), np.zeros(SEATS)
    record = np.frombuffer(features, _HAND)[0]
    deck = count = view[0].deck_size
    holders[:deck] = DECK
    for seat in range(view[0].num_players - 1, -1, -1):  # `sample` leaves them above the deck so
        hidden = view[0].hand_sizes[seat] - view[0].hands[seat].sum()
        holders[count : count + hidden], count = seat, count + hidden

    for i in range(len(seeds)):
        worlds[i] = view[0]
        world = worlds[i]
        sample(world, derive(seeds[i], 0))
        for seat in range(world.num_players):
            odds[seat] = log_odds(world, seat, slopes, passed_up, record, features)
        for step in range(SWAPS * (count - deck)):
            bits = derive(seeds[i], step + 1)
            a = deck + np.int64(bits & np.uint64(0xFFFFF)) % (count - deck)
            b = np.int64(bits >> np.uint64(20) & np.uint64(0xFFFFF)) % count
            one, other = holders[a], holders[b]
            if one == other or world.deck[a] == world.deck[b]:
                continue
            swap(world, a, b, one, other)
            first = log_odds(world, one, slopes, passed_up, record, features)
            gain, second = first - odds[one], 0.0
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


# Log-odds of the hands in `champion-v0`'s self-play, frozen with `master-v0`. A leader counts
# against a hand only because it adds one to the largest group.
EACH_LEADER, EACH_GROUP, EACH_OF_LARGEST = -0.7, -1.0, 1.35


class ShapeBeliefs:
    """Those of `master-v0`, which reads no history: hidden cards as good play leaves them.

    Players shed loose cards and keep large groups, so a uniform deal gives them far worse hands
    than they hold. Each world is drawn from several uniform deals, by how likely their hands are.
    """

    reads_history, settings = False, (DEALS,)

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        return pick_worlds(view, seeds, DEALS)


@kernel
def pick_worlds(view: np.ndarray, seeds: np.ndarray, deals: int) -> np.ndarray:
    """A playable state for each seed, picked from `deals` uniform ones."""
    worlds, scratch = np.empty(len(seeds), view.dtype), np.empty(1, view.dtype)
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
    played, total = 0, 0.0
    for card in range(CARDS):
        played += state.played[card]
    for seat in range(state.num_players):
        if seat != state.to_move:
            hand = state.hands[seat]
            total += EACH_LEADER * hand[LEADER] + EACH_GROUP * fewest_groups(hand)
            total += EACH_OF_LARGEST * largest_group(hand)
    return total * min(played / (state.hand_size * state.num_players), 1.0)
