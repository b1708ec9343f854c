"""A node's past as OpenSpiel tells it: by round, with chance's deals among the moves.

States that release 0.1 serialised name this module's three classes, so they must stay here.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from jailbreak_env.one_am.actions import DRAW_DECK
from jailbreak_env.one_am.events import EVENT, NONE
from jailbreak_env.openspiel.node import CELL, Cards, Node, cards_of


class Deal(NamedTuple):
    """Cards from the deck to a seat, which alone sees them, or to the cell."""

    seat: int
    cards: Cards


class Move(NamedTuple):
    """A decision as everyone sees it: `leaders` lists the cards for which a leader stood."""

    seat: int
    action: int
    leaders: Cards


class History:
    """Stands in for what a state of release 0.1 held. Its actions are replayed instead."""

    def __init__(self, *_parts: Any) -> None:
        pass


def rounds_of(node: Node, players: int) -> list[list[Deal | Move]]:
    """All that has happened in each round, hidden cards included."""
    seats, dealt = [*range(players), CELL], iter(node.dealt)
    rounds: list[list[Deal | Move]] = [list(map(Deal, seats, dealt))]
    for start in range(0, len(node.log), EVENT.itemsize):
        told, ends_round = _tell(node.log[start : start + EVENT.itemsize])
        rounds[-1] += told
        if ends_round:
            rounds.append(list(map(Deal, seats, dealt)))
    if event := node.waiting_event:
        move = _tell(event)[0][0]
        rounds[-1] += [move, Deal(move.seat, node.taken)] if node.taken else [move]
    return rounds[:-1] if node.mover is None else rounds


@functools.lru_cache(maxsize=1 << 14)
def _tell(logged: bytes) -> tuple[tuple[Deal | Move, ...], bool]:
    """An event as a move and its deals, and whether it ends the round."""
    event = np.frombuffer(logged, EVENT)[0]
    seat, action = int(event["seat"]), int(event["action"])
    drawn = Deal(seat, (int(event["drawn"]),) if action == DRAW_DECK else ())
    refill = Deal(CELL, tuple(card for card in event["refill"].tolist() if card != NONE))
    move = Move(seat, action, cards_of(event["leaders"]))
    return (move, *(deal for deal in (drawn, refill) if deal.cards)), bool(event["ends_round"])
