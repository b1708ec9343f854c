"""A game in which chance is a player: cards are chosen only when they leave the deck.

The compiled rules still make every move. Before a move takes cards from the deck, chance names
them, and they are put on top.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jailbreak_env.engine.moves import refusal
from jailbreak_env.engine.observations import legal_actions
from jailbreak_env.engine.view import make_game
from jailbreak_env.kernels import loops
from jailbreak_env.one_am.actions import DRAW_DECK, PASS, SHOOT
from jailbreak_env.one_am.cards import face
from jailbreak_env.one_am.game import Game, View
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import CARDS, STATE, VALUES
from jailbreak_env.support.errors import IllegalActionError, brief

CELL = -1  # in place of a seat
DEALING = -1  # in place of a move

# Solvers meet the same table along many histories, so the steps on a record are remembered.
_remember = functools.lru_cache(maxsize=1 << 15)


class Deal(NamedTuple):
    """Cards from the deck to a seat, which alone sees them, or to the cell."""

    seat: int
    cards: tuple[int, ...]


class Move(NamedTuple):
    """A decision as everyone sees it: `leaders` lists the cards for which a leader stood."""

    seat: int
    action: int
    leaders: tuple[int, ...]


class History(NamedTuple):
    """A point in the game, and all that led to it. Never changed, so clones share it."""

    record: bytes  # a state record with a blank deck: the deck is every card that is not elsewhere
    rounds: tuple[tuple[Deal | Move, ...], ...]  # what has happened in each round
    owed: tuple[tuple[int, int], ...] = ()  # the seat and size of each deal that is due
    chosen: tuple[int, ...] = ()  # the cards that chance has named for the first of them
    waiting: int = DEALING  # the move that needs those deals
    taken: tuple[int, ...] = ()  # the cards that are already named for that move

    def __deepcopy__(self, _memo: Any) -> History:
        return self

    @classmethod
    def start(cls, options: Mapping[str, Any]) -> History:
        return cls(b"", ())._new_round(Game(seed=0, **options).states.tobytes())

    @property
    def states(self) -> np.ndarray:
        """A copy of the record, as the array of one state that kernels take."""
        return _thaw(self.record)

    @property
    def mover(self) -> int | None:
        """The seat to move once no deal is owed, or None after the game."""
        return _turn(self.record)[0]

    @property
    def legal(self) -> tuple[int, ...]:
        return _turn(self.record)[1]

    def view(self, seat: int, options: dict[str, Any]) -> View:
        """While chance is naming the cards for a move, this is still the table before the move."""
        states = self.states
        if self.owed:
            states["legal"] = 0
        return make_game(SPEC, states, options).view(seat)

    def chances(self) -> tuple[tuple[int, float], ...]:
        """The cards that chance may name now, each with its probability."""
        return _next_card(_deck(self.record, self.taken), self.owed[0][1], self.chosen)

    def after(self, action: int) -> History:
        return self._after_card(action) if self.owed else self._after_move(action)

    def _after_move(self, action: int) -> History:
        move, owed = _preview(self.record, action)
        return History(self.record, self._adding(move), owed, waiting=action)._go_on()

    def _after_card(self, card: int) -> History:
        if card not in (possible := dict(self.chances())):
            raise IllegalActionError(
                f"chance outcome {brief(card)} is impossible here; the possible ones are "
                + ", ".join(f"{each} (deal {face(each)})" for each in possible)
            )
        cards = (*self.chosen, card)
        return self._replace(chosen=cards) if len(cards) < self.owed[0][1] else self._dealt(cards)

    def _dealt(self, cards: tuple[int, ...]) -> History:
        seat = self.owed[0][0]
        rounds, owed = self._adding(Deal(seat, cards)), self.owed[1:]
        if self.waiting == DEALING:
            return History(_deal(self.record, seat, cards), rounds, owed)
        return History(self.record, rounds, owed, (), self.waiting, self.taken + cards)._go_on()

    def _go_on(self) -> History:
        """Make the waiting move, unless chance has a say first. It has none in the last cards."""
        if self.owed:
            deck = _deck(self.record, self.taken)
            return self._dealt(_cards(deck)) if sum(deck) == self.owed[0][1] else self
        record, dealt_again = _step(self.record, self.waiting, self.taken)
        return self._new_round(record) if dealt_again else History(record, self.rounds)

    def _new_round(self, record: bytes) -> History:
        record, owed = _take_back_deal(record)
        return History(record, (*self.rounds, ()), owed)

    def _adding(self, event: Deal | Move) -> tuple[tuple[Deal | Move, ...], ...]:
        return (*self.rounds[:-1], (*self.rounds[-1], event))


def _thaw(record: bytes) -> np.ndarray:
    return np.frombuffer(bytearray(record), STATE)


def _cards(counts: Any) -> tuple[int, ...]:
    return tuple(card for card, count in enumerate(counts) for _ in range(count))


@_remember
def _turn(record: bytes) -> tuple[int | None, tuple[int, ...]]:
    state = _thaw(record)[0]
    return None if state["is_over"] else int(state["to_move"]), tuple(legal_actions(state))


@_remember
def _deck(record: bytes, without: tuple[int, ...] = ()) -> tuple[int, ...]:
    """How many of each card the deck holds."""
    state = _thaw(record)[0]
    elsewhere = state["hands"].sum(axis=0) + state["cell"] + state["played"]
    pack = [state["copies"] * (card < state["highest_value"]) for card in range(VALUES)]
    left = np.array([*pack, state["leaders"]], int) - elsewhere
    return tuple(count - without.count(card) for card, count in enumerate(left.tolist()))


@_remember
def _next_card(
    deck: tuple[int, ...], size: int, chosen: tuple[int, ...]
) -> tuple[tuple[int, float], ...]:
    """The odds of the next card when `size` random cards of the deck are named in rising order.

    Order means nothing in a hand, so this leaves one history for each hand instead of up to
    `size`! of them.
    """
    ways = {}
    for card in range(chosen[-1] if chosen else 0, CARDS):
        lower = [each for each in chosen if each < card]
        fixed = math.prod(math.comb(deck[each], lower.count(each)) for each in set(lower))
        left, higher = size - len(lower), sum(deck[card + 1 :])
        ways[card] = fixed * sum(
            math.comb(deck[card], copies) * math.comb(higher, left - copies)
            for copies in range(chosen.count(card) + 1, left + 1)
        )
    total = sum(ways.values())
    return tuple((card, count / total) for card, count in ways.items() if count)


@_remember
def _take_back_deal(record: bytes) -> tuple[bytes, tuple[tuple[int, int], ...]]:
    """Return a round's freshly dealt cards to the deck, and list the deals that chance owes."""
    states = _thaw(record)
    state = states[0]
    sizes = state["hand_sizes"][: state["num_players"]].tolist()
    owed = (*enumerate(sizes), (CELL, int(state["cell"].sum())))
    state["hands"] = state["cell"] = state["legal"] = state["seed"] = 0
    return states.tobytes(), owed


@_remember
def _deal(record: bytes, seat: int, cards: tuple[int, ...]) -> bytes:
    states = _thaw(record)
    state = states[0]
    pile = state["cell"] if seat == CELL else state["hands"][seat]
    pile[:] = np.bincount(cards, minlength=CARDS)
    if seat == CELL:
        # The cell is dealt last. With no gap left to fill, sampling only finds the legal actions.
        loops.sample_games(states, np.zeros(1, np.uint64))
        state["deck"] = 0
    return states.tobytes()


@_remember
def _preview(record: bytes, action: int) -> tuple[Move, tuple[tuple[int, int], ...]]:
    """Try a move, to learn what it shows and which deals it needs."""
    before, states = _thaw(record)[0], _thaw(record)
    after, seat = states[0], int(before["to_move"])
    after["rounds"] = after["round"]  # so that no new deal sweeps the evidence away
    if loops.step_one(states, action, 0, None, None) == loops.REFUSED:
        raise refusal(SPEC, before, action)

    leaders = np.zeros(VALUES, int)
    if action < PASS:
        leaders = after["tunnel_leaders"]
    elif SHOOT <= action < DRAW_DECK:
        leaders = after["tunnel_leaders"] - before["tunnel_leaders"]
    drawn = int(action == DRAW_DECK)
    owed = ((seat, drawn), (CELL, int(before["deck_size"] - after["deck_size"]) - drawn))
    return Move(seat, action, _cards(leaders)), tuple(deal for deal in owed if deal[1])


@_remember
def _step(record: bytes, action: int, taken: tuple[int, ...]) -> tuple[bytes, bool]:
    """Make a move with `taken` on top of the deck. Also tells whether a new round began."""
    states = _thaw(record)
    top = int(states[0]["deck_size"])
    states[0]["deck"][top - len(taken) : top] = taken[::-1]
    scored = loops.step_one(states, action, 0, None, None) == loops.SCORED
    states[0]["deck"] = 0
    return states.tobytes(), scored and not states[0]["is_over"]
