"""The table in words."""

from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.rewards import verdict
from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, PASS, SHOOT, STOP
from jailbreak_env.one_am.cards import Card, face, faces, tunnel_cards, with_leaders
from jailbreak_env.one_am.moves import values_laid
from jailbreak_env.one_am.state import POINT_VALUE
from jailbreak_env.pictures.words import plural, seat_line, spaced

_TASKS = (
    "to play",
    "to play after a shot",
    "to draw",
    "to draw again or stop",
    "to draw two",
    "to draw one more",
)


def text(state: Any, shown: tuple[int, ...]) -> str:
    tunnel = (f"L{value}" if leader else value for value, leader in tunnel_cards(state))
    lines = [
        f"Round {state['round']} of {state['rounds']}: {status(state)}",
        f"Tunnel: {spaced(tunnel) or 'empty'}",
        f"Cell:   {spaced(faces(state['cell'])) or 'empty'}",
        f"Deck:   {plural(state['deck_size'], 'card')}",
    ]
    for seat in range(state["num_players"]):
        lines.append(seat_line(state, seat, _hand(state, seat, seat in shown)))
    if move := last_move(state):
        lines.append(f"Last move: {move}")
    return "\n".join(lines)


def status(state: Any) -> str:
    if not state["is_over"]:
        return f"seat {state['to_move']} {_TASKS[state['phase']]}"
    if state["forfeited"]:
        return verdict(state, POINT_VALUE)
    if state["deck_size"] > 0 and state["escaped"] < state["escapes_to_end"]:
        return "game over"  # a position can say so, and does not say why
    if state["round"] < state["rounds"] and state["last_action"] >= 0:
        return "the round is over"  # a table that is held back from its next deal
    return verdict(state, POINT_VALUE)


def last_move(state: Any) -> str:
    """The latest move as everyone saw it; empty before the first."""
    action = int(state["last_action"])
    return "" if action < 0 else f"seat {state['last_seat']} {deed(action)}"


def deed(action: int, leaders: Sequence[int] = (), drawn: Card | None = None) -> str:
    """What a seat did, with the values that its leaders stood for and its card, where known."""
    if action == PASS:
        return "passed"
    if action < DRAW_DECK:
        cards = spaced(with_leaders(values_laid(action), leaders))
        return f"{'played' if action < SHOOT else 'shot ahead with'} {cards}"
    if action == STOP:
        return "declined a second draw"
    card = drawn if action == DRAW_DECK else face(action - DRAW_CELL)
    named = "" if card is None else "a leader " if card == "L" else f"{card} "
    return f"drew {named}from the deck" if action == DRAW_DECK else f"took {named}from the cell"


def _hand(state: Any, seat: int, shown: bool) -> str:
    size = state["hand_sizes"][seat]
    if size == 0:
        return "escaped"
    if shown:
        return spaced(faces(state["hands"][seat]))
    known = spaced(faces(state["known"][seat]))
    return plural(size, "card") + (f", known: {known}" if known else "")
