"""The table in words."""

from typing import Any

from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, PASS, SHOOT, STOP
from jailbreak_env.one_am.cards import face, faces, tunnel_cards
from jailbreak_env.one_am.moves import values_laid
from jailbreak_env.one_am.state import LEADER, TURN
from jailbreak_env.pictures.words import plural, seat_line, spaced, verdict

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
    ended = state["deck_size"] == 0 or state["escaped"] >= state["escapes_to_end"]
    if not (ended and state["round"] == state["rounds"] and state["phase"] == TURN):
        return f"game over, forfeited by seat {state['to_move']}"
    return verdict(state, min)


def last_move(state: Any) -> str:
    """The latest move as everyone saw it; empty before the first."""
    action = int(state["last_action"])
    if action < 0:
        return ""
    if action == PASS:
        deed = "passed"
    elif action < DRAW_DECK:
        deed = f"{'played' if action < SHOOT else 'shot ahead with'} {spaced(values_laid(action))}"
    elif action == DRAW_DECK:
        deed = "drew from the deck"
    elif action == STOP:
        deed = "declined a second draw"
    else:
        card = action - DRAW_CELL
        deed = f"took {'a leader' if card == LEADER else face(card)} from the cell"
    return f"seat {state['last_seat']} {deed}"


def _hand(state: Any, seat: int, shown: bool) -> str:
    size = state["hand_sizes"][seat]
    if size == 0:
        return "escaped"
    if shown:
        return spaced(faces(state["hands"][seat]))
    known = spaced(faces(state["known"][seat]))
    return plural(size, "card") + (f", known: {known}" if known else "")
