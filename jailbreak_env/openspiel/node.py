"""A game in which chance is a player: cards are chosen only when they leave the deck.

The engine still makes and logs every move. Before a move takes cards from the deck, chance names
them, and they are put on top.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jailbreak_env.engine.log import EventLog
from jailbreak_env.engine.moves import refusal
from jailbreak_env.engine.observations import legal_actions
from jailbreak_env.engine.view import make_game
from jailbreak_env.kernels import loops
from jailbreak_env.one_am.actions import DRAW_DECK
from jailbreak_env.one_am.events import EVENT, NONE
from jailbreak_env.one_am.game import SPEC, Game, View
from jailbreak_env.one_am.notation import FACES
from jailbreak_env.one_am.position import rest_of_pack
from jailbreak_env.one_am.state import CARDS, STATE
from jailbreak_env.support.errors import IllegalActionError, brief

CELL = -1  # in place of a seat
DEALING = -1  # in place of a move

Cards = tuple[int, ...]
Owed = tuple[tuple[int, int], ...]  # the seat and size of each deal that is due

# Solvers meet the same table along many histories, so the steps from a table are remembered.
_remember = functools.lru_cache(maxsize=1 << 15)


class Node(NamedTuple):
    """A point in the game, and all that led to it. Never changed, so clones share it."""

    table: bytes  # a state with a blank deck: the deck is every card that is not elsewhere
    log: bytes  # the engine's events
    dealt: tuple[Cards, ...]  # each round's hands and then its cell, which events do not hold
    owed: Owed = ()
    chosen: Cards = ()  # the cards that chance has named for the first deal that is owed
    waiting: int = DEALING  # the move that needs those deals
    taken: Cards = ()  # the cards that are already named for that move

    def __deepcopy__(self, _memo: Any) -> Node:
        return self

    @classmethod
    def start(cls, options: Mapping[str, Any]) -> Node:
        table, owed = _take_back_deal(Game(seed=0, **options).states.tobytes())
        return cls(table, b"", (), owed)

    @property
    def states(self) -> np.ndarray:
        """A copy of the table, as the array of one state that kernels take."""
        return _thaw(self.table)

    @property
    def mover(self) -> int | None:
        """The seat to move once no deal is owed, or None after the game."""
        return _turn(self.table)[0]

    @property
    def legal(self) -> tuple[int, ...]:
        return _turn(self.table)[1]

    @property
    def waiting_event(self) -> bytes:
        """The waiting move's event, in which the cards from the deck are not yet the real ones."""
        return b"" if self.waiting == DEALING else _step(self.table, self.waiting, ())[1]

    def view(self, seat: int, options: dict[str, Any]) -> View:
        """While chance is naming the cards for a move, this is still the table before the move."""
        states = self.states
        events = np.frombuffer(bytearray(self.log), EVENT)
        if self.owed:
            states["legal"] = 0
        log = EventLog(events[None], np.array([len(events)], np.int64))
        return make_game(SPEC, states, options, log).view(seat)

    def chances(self) -> tuple[tuple[int, float], ...]:
        """The cards that chance may name now, each with its probability."""
        return _next_card(_deck(self.table, self.taken), self.owed[0][1], self.chosen)

    def after(self, action: int) -> Node:
        if self.owed:
            return self._after_card(action)
        owed = _needs(self.table, action)
        return Node(self.table, self.log, self.dealt, owed, waiting=action).go_on()

    def _after_card(self, card: int) -> Node:
        possible = dict(self.chances())
        if card not in possible:
            raise IllegalActionError(
                f"chance outcome {brief(card)} is impossible here; the possible ones are "
                + ", ".join(f"{each} (deal {FACES[each]})" for each in possible)
            )
        cards = (*self.chosen, card)
        return self._replace(chosen=cards) if len(cards) < self.owed[0][1] else self._given(cards)

    def _given(self, cards: Cards) -> Node:
        """Once the first deal that is owed has been given these cards."""
        (seat, _), *owed = self.owed
        if self.waiting == DEALING:
            return Node(_deal(self.table, seat, cards), self.log, (*self.dealt, cards), tuple(owed))
        return self._replace(owed=tuple(owed), chosen=(), taken=self.taken + cards).go_on()

    def go_on(self) -> Node:
        """Make the waiting move, unless chance has a say first. It has none in the last cards."""
        if self.owed:
            deck = _deck(self.table, self.taken)
            return self._given(cards_of(deck)) if sum(deck) == self.owed[0][1] else self
        table, event, owed = _step(self.table, self.waiting, self.taken)
        return Node(table, self.log + event, self.dealt, owed)


def cards_of(counts: Any) -> Cards:
    return tuple(card for card, count in enumerate(counts) for _ in range(count))


def _thaw(table: bytes) -> np.ndarray:
    return np.frombuffer(bytearray(table), STATE)


@_remember
def _turn(table: bytes) -> tuple[int | None, tuple[int, ...]]:
    state = _thaw(table)[0]
    return None if state["is_over"] else int(state["to_move"]), tuple(legal_actions(state))


@_remember
def _deck(table: bytes, without: Cards) -> tuple[int, ...]:
    """How many of each card the deck holds."""
    state = _thaw(table)[0]
    deck = rest_of_pack(state, state["hands"].sum(axis=0) + state["cell"] + state["played"])
    return tuple(count - without.count(card) for card, count in enumerate(deck.tolist()))


@_remember
def _next_card(deck: tuple[int, ...], size: int, chosen: Cards) -> tuple[tuple[int, float], ...]:
    """The odds of the next card when `size` random cards of the deck are named in rising order.

    Order means nothing in a hand, so this leaves one history for each hand instead of up to
    `size`! of them.
    """
    ways = {}
    for card in range(chosen[-1] if chosen else 0, CARDS):
        lower = [each for each in chosen if each < card]
        fixed = math.prod(math.comb(deck[each], lower.count(each)) for each in set(lower))
        left = size - len(lower)
        higher = sum(deck[card + 1 :])
        ways[card] = fixed * sum(
            math.comb(deck[card], copies) * math.comb(higher, left - copies)
            for copies in range(chosen.count(card) + 1, left + 1)
        )
    total = sum(ways.values())
    return tuple((card, count / total) for card, count in ways.items() if count)


def _take_back_deal(table: bytes) -> tuple[bytes, Owed]:
    """Take a round's freshly dealt cards off the table, and list the deals that chance owes."""
    states = _thaw(table)
    state = states[0]
    sizes = state["hand_sizes"][: state["num_players"]].tolist()
    owed = (*enumerate(sizes), (CELL, int(state["cell"].sum())))
    state["hands"] = state["cell"] = state["deck"] = state["legal"] = state["seed"] = 0
    return states.tobytes(), owed


@_remember
def _deal(table: bytes, seat: int, cards: Cards) -> bytes:
    states = _thaw(table)
    state = states[0]
    pile = state["cell"] if seat == CELL else state["hands"][seat]
    pile[:] = np.bincount(cards, minlength=CARDS)
    if seat == CELL:
        # The cell is dealt last. With no gap left to fill, sampling only finds the legal actions.
        loops.sample_games(states, np.zeros(1, np.uint64))
        state["deck"] = 0
    return states.tobytes()


@_remember
def _needs(table: bytes, action: int) -> Owed:
    """Try a move, to learn which deals it needs."""
    event = np.frombuffer(_step(table, action, ())[1], EVENT)[0]
    refill = int((event["refill"] != NONE).sum())
    owed = (int(event["seat"]), int(action == DRAW_DECK)), (CELL, refill)
    return tuple(deal for deal in owed if deal[1])


@_remember
def _step(table: bytes, action: int, taken: Cards) -> tuple[bytes, bytes, Owed]:
    """Make a move with `taken` on top of the deck: the table, the event, a new round's deals."""
    states = _thaw(table)
    events = np.zeros((1, 1), EVENT)
    state = states[0]
    top = int(states[0]["deck_size"])
    state["deck"][top - len(taken) : top] = taken[::-1]
    outcome = loops.step_one(states, action, 0, events, np.zeros(1, np.int64), None)
    if outcome == loops.REFUSED:
        raise refusal(SPEC, state, action)
    state["deck"] = 0
    table = states.tobytes()
    owed = Owed()
    if outcome == loops.SCORED and not state["is_over"]:
        table, owed = _take_back_deal(table)
    return table, events.tobytes(), owed


# A node's past as OpenSpiel tells it: by round, with chance's deals among the moves


class Deal(NamedTuple):
    """Cards from the deck to a seat, which alone sees them, or to the cell."""

    seat: int
    cards: Cards


class Move(NamedTuple):
    """A decision as everyone sees it: `leaders` lists the cards for which a leader stood."""

    seat: int
    action: int
    leaders: Cards


def rounds_of(node: Node, players: int) -> list[list[Deal | Move]]:
    """All that has happened in each round, hidden cards included."""
    seats = [*range(players), CELL]
    dealt = iter(node.dealt)
    rounds: list[list[Deal | Move]] = [list(map(Deal, seats, dealt))]
    for start in range(0, len(node.log), EVENT.itemsize):
        told, ends_round = _tell(node.log[start : start + EVENT.itemsize])
        rounds[-1] += told
        if ends_round:
            rounds.append(list(map(Deal, seats, dealt)))
    event = node.waiting_event
    if event:
        move = _tell(event)[0][0]
        rounds[-1] += [move, Deal(move.seat, node.taken)] if node.taken else [move]
    return rounds[:-1] if node.mover is None else rounds


@functools.lru_cache(maxsize=1 << 14)
def _tell(logged: bytes) -> tuple[tuple[Deal | Move, ...], bool]:
    """An event as a move and its deals, and whether it ends the round."""
    event = np.frombuffer(logged, EVENT)[0]
    seat = int(event["seat"])
    action = int(event["action"])
    drawn = Deal(seat, (int(event["drawn"]),) if action == DRAW_DECK else ())
    refill = Deal(CELL, tuple(card for card in event["refill"].tolist() if card != NONE))
    move = Move(seat, action, cards_of(event["leaders"]))
    return (move, *(deal for deal in (drawn, refill) if deal.cards)), bool(event["ends_round"])
