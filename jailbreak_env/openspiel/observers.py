"""What OpenSpiel shows a player: the present table, or everything that they have seen."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.one_am.actions import (
    DRAW_CELL,
    KIND,
    LAID,
    NAMES,
    STOP,
)
from jailbreak_env.one_am.notation import face
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import CARDS, VALUES, dealt_deck_size
from jailbreak_env.openspiel.node import CELL, Deal, Move, rounds_of

KINDS = ("deal", "cell", "play", "pass", "shoot", "draw deck", "draw cell", "stop")


def most_decisions(options: Mapping[str, Any]) -> int:
    """In a round. A turn has at most four and uses up a card of the deck, or two and escapes."""
    return 4 * dealt_deck_size(options) + 2 * (options["escapes_to_end"] - 1)


class TableObserver:
    """The observation of every other API, with no memory."""

    def __init__(self) -> None:
        self.tensor = np.zeros(SPEC.observation.size, np.float32)
        self.dict = {name: self.tensor[part] for name, part in SPEC.observation.slices.items()}

    def set_from(self, state: Any, player: int) -> None:
        self.tensor[:] = state.view(player).observation

    def string_from(self, state: Any, player: int) -> str:
        view = state.view(player)
        played = " ".join(map(str, view.played)) or "nothing"
        return f"Seen by seat {player}\n{view}\nPlayed: {played}"


class RecallObserver:
    """Every event so far, less the cards that the player did not see."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._players = players = options["num_players"]
        events = players + 1 + dealt_deck_size(options) + most_decisions(options)
        shape = (options["rounds"], events, len(KINDS) + CARDS + VALUES + players)
        self.tensor = np.zeros(players + np.prod(shape), np.float32)
        self.dict = {"seat": self.tensor[:players], "events": self.tensor[players:].reshape(shape)}

    def set_from(self, state: Any, player: int) -> None:
        self.tensor[:] = 0
        self.dict["seat"][player] = 1
        rounds = rounds_of(state.node, self._players)
        for rows, events in zip(self.dict["events"], rounds, strict=False):
            if events:
                rows[: len(events)] = [_row(event, player, self._players) for event in events]

    def string_from(self, state: Any, player: int) -> str:
        rounds = (
            f"Round {number}: " + ", ".join([_words(event, player) for event in events])
            for number, events in enumerate(rounds_of(state.node, self._players), 1)
        )
        return "\n".join([f"Seen by seat {player}", *rounds])


@functools.lru_cache(maxsize=1 << 14)
def _words(event: Deal | Move, player: int) -> str:
    if isinstance(event, Deal):
        seen = event.seat in (player, CELL)
        cards = " ".join(str(face(card)) if seen else "?" for card in event.cards)
        return f"{'cell' if event.seat == CELL else f'p{event.seat}'} gets {cards}"
    parts = NAMES[event.action].split()
    for card in event.leaders:
        parts[parts.index(str(face(card)))] = f"L{face(card)}"
    return f"p{event.seat} {' '.join(parts)}"


@functools.lru_cache(maxsize=1 << 14)
def _row(event: Deal | Move, player: int, players: int) -> np.ndarray:
    """The kind, the count of each card, the leaders standing for each value, and the seat."""
    row = np.zeros(len(KINDS) + CARDS + VALUES + players, np.float32)
    kind, cards, leaders, seat = np.split(row, np.cumsum([len(KINDS), CARDS, VALUES]))
    if event.seat != CELL:
        seat[event.seat] = 1
    if isinstance(event, Deal):
        kind[KINDS.index("cell" if event.seat == CELL else "deal")] = 1
        if event.seat in (player, CELL):
            cards[:] = np.bincount(event.cards, minlength=CARDS)
        return row
    kind[max(KIND[event.action], 1) + 1] = 1  # here a set and a run are of one kind
    if DRAW_CELL <= event.action < STOP:
        cards[event.action - DRAW_CELL] = 1
    else:
        cards[:] = LAID[event.action]
        leaders[:] = [event.leaders.count(card) for card in range(VALUES)]
    return row
