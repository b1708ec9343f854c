"""A game as trees of arrays, and the facts about groups that the rules look up."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from jailbreak_env.jax.piles import Pile
from jailbreak_env.one_am.actions import (
    DRAW_DECK,
    GROUPS,
    PASS,
    RUNS_OF_LENGTH,
    runs_within_reach,
    values_laid,
)
from jailbreak_env.one_am.rules import shots_at, window
from jailbreak_env.one_am.state import CARDS, LEADER, NUM_ACTIONS, VALUES
from jax import Array


class Options(NamedTuple):
    """The rule options. Only `rules.shuffle` needs them to be known when it is compiled."""

    num_players: Any
    rounds: Any
    hand_size: Any
    cell_size: Any
    copies: Any
    leaders: Any
    highest_value: Any
    escapes_to_end: Any
    pass_on_empty_tunnel: Any
    opener: Any  # an index into OPENERS

    @property
    def pack(self) -> Any:
        """How many of each card the game is played with."""
        cards = np.arange(CARDS)
        return (cards < self.highest_value) * self.copies + (cards == LEADER) * self.leaders


class Deals(NamedTuple):
    """One row for each round of a game."""

    hands: Pile  # [rounds, seats]
    cell: Pile
    deck: Array  # int8 [rounds, cards in the pack]; the top card is at deck_size - 1


class Table(NamedTuple):
    """What the moves change. The fields mean what they do in `one_am/state.py`."""

    hands: Pile  # this and the next three: one for each seat
    known: Pile
    hand_sizes: Array
    scores: Array
    cell: Pile
    played: Pile
    tunnel_leaders: Pile
    tunnel: Array  # the action that would lay its group, or EMPTY
    cell_gaps: Array
    deck_size: Array
    round: Array
    opener: Array
    to_move: Array
    phase: Array
    is_over: Array


EMPTY = PASS  # so that a pass, like a play, leaves its own action in the tunnel
TUNNELS = (*GROUPS, ())
_TUNNEL_OF = {group: tunnel for tunnel, group in enumerate(TUNNELS)}

# The compiled rules' own functions, as plain Python.
_window, _shots_at = inspect.unwrap(window), inspect.unwrap(shots_at)
_runs_within_reach = inspect.unwrap(runs_within_reach)


def _cards_laid(action: int) -> list[int]:
    values = values_laid(action) if action < DRAW_DECK and action != PASS else ()
    return [values.count(card + 1) for card in range(CARDS)]


def _shots(group: tuple[int, ...]) -> int:
    return _shots_at(len(group), group[0] - 1, group[-1] - 1) if group else 0


def _extended(group: tuple[int, ...]) -> list[int]:
    groups = (tuple(sorted((*group, card + 1))) for card in range(VALUES))
    return [_TUNNEL_OF.get(longer, EMPTY) for longer in groups]


# For each action, and so for each tunnel: the values that it declares.
LAID = Pile.of(np.array([_cards_laid(action) for action in range(NUM_ACTIONS)]))

# For each tunnel: the values that extend it (one bit each), and what each of them makes of it;
# the fewest and the most cards that may be played on it, and the runs of such a length.
SHOTS = np.array([_shots(group) for group in TUNNELS], np.int32)
EXTENDED = np.array([_extended(group) for group in TUNNELS], np.int32)
FEWEST, MOST = np.array([_window(len(group)) for group in TUNNELS], np.int32).T
FITTING_RUNS = np.bitwise_or.reduce(RUNS_OF_LENGTH[[FEWEST, FEWEST + 1, MOST]], dtype=np.int32)

# For each number of leaders and each choice of values (one bit each): the runs that they can make.
RUNS_WITHIN_REACH = np.array(
    [_runs_within_reach(np.arange(1 << VALUES), leaders) for leaders in range(VALUES + 1)]
)
