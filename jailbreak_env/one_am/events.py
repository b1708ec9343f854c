"""The history: what is logged of each decision, who sees it, and its words and numbers."""

import dataclasses
from typing import Any

import numpy as np

from jailbreak_env.kernels.compile import Struct, index, inline
from jailbreak_env.kernels.hooks import COMMON_EVENT_FIELDS, steps_to
from jailbreak_env.kernels.vectors import Layout, add_scaled
from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, KIND, KINDS, LAID, SHOOT, STOP
from jailbreak_env.one_am.display import move_in_words
from jailbreak_env.one_am.encoding import EIGHTH, HALF
from jailbreak_env.one_am.notation import FACES, Face, faces
from jailbreak_env.one_am.rules import make_move
from jailbreak_env.one_am.state import CARDS, SEATS, VALUES
from jailbreak_env.pictures.scene import spaced

NONE = -1  # no card, or one that was not seen

EVENT = np.dtype(
    [
        *COMMON_EVENT_FIELDS,
        ("leaders", np.int8, (VALUES,)),  # how many were laid for each value
        ("placed", np.bool_),  # the mover named them, which a record keeps and nobody sees
        ("drawn", np.int8),
        ("refill", np.int8, (2,)),
        ("hand_size", np.int8),  # the mover's, afterwards
        ("ends_round", np.bool_),
    ]
)

HISTORY = Layout(
    seat=(SEATS, 1),
    kind=(len(KINDS), 1),
    cards=(CARDS, 8),  # the values declared, or the card drawn if it was seen
    leaders=(VALUES, 8),
    refill=(CARDS, 1),
    hand_size=(1, 16),
    ends_round=(1, 1),
)

_PLACE = np.array([0, *range(CARDS)], np.uint8)
_WEIGHT = np.array([0, *[HALF] * CARDS], np.float32)


@dataclasses.dataclass(frozen=True, slots=True)
class Event:
    """One decision, as a seat saw it. Cards are 1 to 8 or "L". `str(event)` puts it in words.

    Attributes:
        seat: Who moved.
        action: The action id.
        leaders: The values that the leaders just laid stand for.
        drawn: The card drawn. None if there was none, or another seat took it from the deck.
        refill: The cards that then came into the cell.
        hand_size: The mover's, afterwards: 0 is an escape.
        ends_round: Whether the round ended with this move.
    """

    seat: int
    action: int
    leaders: tuple[int, ...]
    drawn: Face | None
    refill: tuple[Face, ...]
    hand_size: int
    ends_round: bool

    def __str__(self) -> str:
        words = f"seat {self.seat} {move_in_words(self.action, self.leaders, self.drawn)}"
        words += "" if self.hand_size else " and escaped"
        words += f"; the cell was refilled with {spaced(self.refill)}" if self.refill else ""
        return words + ("; the round ended" if self.ends_round else "")


def read_events(events: np.ndarray) -> tuple[Event, ...]:
    return tuple(
        Event(
            seat,
            action,
            tuple(map(int, faces(leaders))) if leaders.any() else (),
            None if drawn == NONE else FACES[drawn],
            tuple(FACES[card] for card in refill.tolist() if card != NONE),
            hand_size,
            ends_round,
        )
        for seat, action, leaders, _, drawn, refill, hand_size, ends_round in events.tolist()
    )


def details(events: np.ndarray) -> Any:
    """The `placed` that `rules.apply` was given for each event."""
    return np.ascontiguousarray(events["leaders"]).view("<i8")[:, 0] * events["placed"]


@inline
def make_logged_move(state: Struct, action: int, placed: int, event: Struct) -> bool:
    """`rules.make_move`, which reads the move's event off the table."""
    is_shot = SHOOT <= action < DRAW_DECK
    top = state.deck_size
    for card in range(VALUES):
        event.leaders[card] = state.tunnel_leaders[card] * is_shot
    round_over = make_move(state, action, placed)
    for card in range(VALUES):
        added = state.tunnel_leaders[card] - event.leaders[card]
        event.leaders[card] = added * (action < DRAW_DECK)

    event.drawn = action - DRAW_CELL if DRAW_CELL <= action < STOP else NONE
    if action == DRAW_DECK:
        top -= 1
        event.drawn = state.deck[top]  # cards that are taken stay in the array
    first = state.deck[top - 1] if top > state.deck_size else NONE
    second = state.deck[top - 2] if top > state.deck_size + 1 else NONE
    event.refill[0], event.refill[1] = min(first, second), max(first, second)  # a cell has no order
    event.placed = placed != 0
    event.hand_size = state.hand_sizes[event.seat]
    event.ends_round = round_over
    return round_over


@inline
def card_seen(event: Struct, seat: int) -> int:
    """The card drawn, or NONE if another seat took it from the deck."""
    return event.drawn | -np.int64((event.action == DRAW_DECK) & (event.seat != seat))


@inline
def hide_event(_state: Struct, event: Struct, seat: int) -> None:
    event.placed = False
    event.drawn = card_seen(event, seat)


@inline
def observe_event(state: Struct, event: Struct, seat: int, out: Struct) -> None:
    """Has no branch: with events of every kind in a row, each would often be mispredicted."""
    action = event.action
    add_scaled(out.cards, LAID[action], HALF, VALUES)
    add_scaled(out.leaders, event.leaders, HALF, VALUES)
    out.seat[index(steps_to(state, seat, event.seat))] = 1
    out.kind[KIND[action]] = 1
    add_card(out.cards, card_seen(event, seat))
    add_card(out.refill, event.refill[0])
    add_card(out.refill, event.refill[1])
    out.hand_size[0] = np.float32(event.hand_size) * EIGHTH
    out.ends_round[0] = event.ends_round


@inline
def add_card(by_card: Any, card: int) -> None:
    """NONE adds 0 to the first entry."""
    by_card[_PLACE[index(card + 1)]] += _WEIGHT[index(card + 1)]
