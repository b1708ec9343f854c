"""The history: what is logged of each decision, and its words and numbers. All of it is public."""

import dataclasses

import numpy as np

from jailbreak_env.hunt.display import move_in_words, pot_in_words
from jailbreak_env.hunt.notation import FACES, faces
from jailbreak_env.hunt.rules import apply
from jailbreak_env.hunt.state import CARDS, NAMES, NONE, RANKS, SEATS, SUITS, rank
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import COMMON_EVENT_FIELDS, steps_to
from jailbreak_env.kernels.legal import count_bits
from jailbreak_env.kernels.vectors import Layout

EVENT = np.dtype(
    [
        *COMMON_EVENT_FIELDS,
        ("card", np.int8),  # the card turned, or NONE
        ("change", np.int8),  # convicts that it brought its hunter, or cost if negative
        ("ends_hunt", np.bool_),
        ("winner", np.int8),  # who then took the pot, or NONE
        ("pot", np.int64),  # one bit for each card taken, tie-breaks included
    ],
    align=True,
)

HISTORY = Layout(
    seat=(SEATS, 1),
    action=(len(NAMES), 1),
    rank=(RANKS, 1),
    suit=(SUITS, 1),
    change=(2, CARDS / 8),  # convicts gained, and lost
    ends_hunt=(1, 1),
    winner=(SEATS, 1),
    pot_size=(1, CARDS / 8),
)


@dataclasses.dataclass(frozen=True, slots=True)
class Event:
    """One decision, and what followed from it. `str(event)` puts it in words.

    Attributes:
        seat: Who moved.
        action: The action id.
        card: The card turned up, or None.
        change: The convicts that it brought its hunter, or cost if negative.
        ends_hunt: Whether the hunt ended with this move.
        winner: The seat that then took the pot, or None.
        pot: The cards that it took, from low to high.
    """

    seat: int
    action: int
    card: str | None
    change: int
    ends_hunt: bool
    winner: int | None
    pot: tuple[str, ...]

    def __str__(self) -> str:
        move = move_in_words(NONE if self.card is None else FACES.index(self.card), self.change)
        ending = f"; {pot_in_words(self.winner, self.pot)}" if self.ends_hunt else ""
        return f"seat {self.seat} {move}{ending}"


def read_events(events: np.ndarray) -> tuple[Event, ...]:
    return tuple(
        Event(
            seat,
            action,
            None if card == NONE else FACES[card],
            change,
            ends_hunt,
            None if winner == NONE else winner,
            tuple(faces([each for each in range(pot.bit_length()) if pot >> each & 1])),
        )
        for seat, action, card, change, ends_hunt, winner, pot in events.tolist()
    )


@inline
def make_logged_move(state: Struct, action: int, detail: int, event: Struct) -> bool:
    scored = apply(state, action, detail)
    note(state, event)
    return scored


@inline
def note(state: Struct, event: Struct) -> None:
    """Copy what the state remembers of its latest move."""
    event.card = state.last_card
    event.change = state.last_change
    event.winner = state.last_winner
    event.ends_hunt = state.is_over or state.to_move == state.opener
    event.pot = 0
    for place in range(state.last_pot_size):
        event.pot |= np.int64(1) << state.last_pot[place]


@inline
def hide_event(_state: Struct, _event: Struct, _seat: int) -> None:
    pass


@inline
def observe_event(state: Struct, event: Struct, seat: int, out: Struct) -> None:
    out.seat[steps_to(state, seat, event.seat)] = 1
    out.action[event.action] = 1
    if event.card != NONE:
        out.rank[rank(event.card)] = out.suit[event.card % SUITS] = 1
    out.change[int(event.change < 0)] = abs(event.change) / 8
    out.ends_hunt[0] = event.ends_hunt
    if event.winner != NONE:
        out.winner[steps_to(state, seat, event.winner)] = 1
    out.pot_size[0] = count_bits(event.pot) / 8
