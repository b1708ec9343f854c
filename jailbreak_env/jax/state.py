"""A game as trees of arrays, with piles of cards as packed integers.

Under `vmap`, arithmetic on a game's scalars becomes vector instructions across the games, while a
CPU works through short arrays game by game. Packed piles keep most of a step in scalars.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np

import jax
from jailbreak_env.one_am.state import CARDS, LEADER, OPENERS
from jax import Array

Tree = TypeVar("Tree")

_LANES, _BITS = 5, 6  # counts in a word, and bits in a count: five for up to 16, and one to borrow
_LANE = (1 << _BITS) - 1
_SHIFTS = np.arange(CARDS, dtype=np.int32) % _LANES * _BITS
_IN_LOW = np.arange(CARDS) < _LANES
_ONES = sum(1 << lane * _BITS for lane in range(_LANES))
_BORROWS = _ONES << (_BITS - 1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pile:
    """A count of each of the nine cards, in two int32 words. Arrays of words are many piles."""

    low: Any
    high: Any

    @staticmethod
    def of(counts: Any) -> Pile:
        """From an array whose last axis has the nine counts."""
        lanes = counts.astype(np.int32) << _SHIFTS
        return Pile(lanes[..., :_LANES].sum(-1, np.int32), lanes[..., _LANES:].sum(-1, np.int32))

    @staticmethod
    def one(card: Any) -> Pile:
        card = jnp.int32(card)
        bit = 1 << jnp.where(card < _LANES, card, card - _LANES) * _BITS
        return Pile(bit * (card < _LANES), bit * (card >= _LANES))

    def counts(self) -> Array:
        return jnp.where(_IN_LOW, self.low[..., None], self.high[..., None]) >> _SHIFTS & _LANE

    def count(self, card: int) -> Array:
        return (self.low if card < _LANES else self.high) >> _SHIFTS[card] & _LANE

    def size(self) -> Array:
        """The number of cards, which must be under 64. The product adds up in the top lane."""
        return (self.low + self.high) * _ONES >> (_LANES - 1) * _BITS & _LANE

    def at_least(self, count: Any) -> Array:
        """One bit for each card of which the pile has `count`."""
        bits = [jnp.int32(self.count(card) >= count) << card for card in range(CARDS)]
        return functools.reduce(jnp.bitwise_or, bits)

    def without(self, other: Pile) -> Pile:
        """The difference, with no count below zero."""

        def subtract(word: Array, other_word: Array) -> Array:
            difference = (word | _BORROWS) - other_word
            enough = difference & _BORROWS
            return difference & (enough - (enough >> (_BITS - 1)))

        return jax.tree.map(subtract, self, other)

    def merged(self) -> Pile:
        """The piles along the last axis, as one."""
        return Pile(self.low.sum(-1, np.int32), self.high.sum(-1, np.int32))

    def __add__(self, other: Pile) -> Pile:
        return Pile(self.low + other.low, self.high + other.high)

    def __sub__(self, other: Pile) -> Pile:
        return Pile(self.low - other.low, self.high - other.high)

    def __mul__(self, times: Any) -> Pile:
        return Pile(self.low * times, self.high * times)


class Options(NamedTuple):
    """The rule options. Any may be traced, but `rules.shuffle` needs the hand's and cell's size."""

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

    @staticmethod
    def of(checked: Mapping[str, Any]) -> Options:
        """From all the options, as `check_options` returns them."""
        return Options(**{**checked, "opener": OPENERS.index(checked["opener"])})

    @property
    def pack(self) -> Any:
        """How many of each card the game is played with."""
        cards = np.arange(CARDS)
        return (cards < self.highest_value) * self.copies + (cards == LEADER) * self.leaders

    @property
    def deck_size(self) -> Any:
        """How many cards the deal leaves in the deck."""
        cards = self.highest_value * self.copies + self.leaders
        return cards - self.num_players * self.hand_size - self.cell_size

    def seated(self, seats: int) -> Any:
        """Which of that many seats have a player."""
        return np.arange(seats, dtype=np.int32) < self.num_players


class Deal(NamedTuple):
    """The cards of one round."""

    hands: Pile  # [seats]
    cell: Pile
    deck: Array  # int8 [cards in the pack]; the top card is at deck_size - 1


class Deals(NamedTuple):
    """What is settled when a game begins: the `Deal` of every round, and who opens."""

    hands: Pile  # [rounds, players]
    cell: Pile  # [rounds]
    deck: Array  # int8 [rounds, cards in the pack]
    first_player: Any  # who opens the first round
    options: Any  # int8, so that a state can show itself without its environment

    def of_round(self, number: Array) -> Deal:
        return look_up(Deal(self.hands, self.cell, self.deck), number - 1)


class TableArrays(NamedTuple):
    """What the moves change. The fields mean what they do in `one_am/state.py`."""

    hands: Pile  # this and the next three: one for each player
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


class Event(NamedTuple):
    """One decision. With arrays for fields it is the latest few, of which the newest is last."""

    seat: Array  # -1 where the game has not had that many decisions
    kind: Array  # an index into KINDS
    cards: Pile  # the values declared, or the card drawn
    leaders: Pile  # the values for which leaders were laid
    refill: Pile
    hand_size: Array  # the mover's, afterwards
    ends_round: Array

    @staticmethod
    def blank(count: int) -> Event:
        """The history of a game that has not begun."""
        zeros: Any = np.zeros(count, np.int32)
        none = Pile(zeros, zeros)
        return Event(zeros - 1, zeros, none, none, none, zeros, zeros != 0)

    def followed_by(self, event: Event) -> Event:
        """As many events, without the oldest and with that one."""
        return jax.tree.map(lambda old, new: jnp.append(old, new)[1:], self, event)


def select(condition: Any, chosen: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(functools.partial(jnp.where, condition), chosen, otherwise)


def look_up(rows: Tree, index: Any) -> Tree:
    """`rows[index]`, for an array or a tree of them. An index out of range gives an end row."""

    def row(array: Any) -> Array:
        return jax.lax.dynamic_index_in_dim(array, index, 0, False, allow_negative_indices=False)

    return jax.tree.map(row, rows)
