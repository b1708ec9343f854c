"""The table in words."""

from collections.abc import Iterable
from typing import Any

from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, PASS, SHOOT, STOP
from jailbreak_env.one_am.cards import face, faces, tunnel_cards
from jailbreak_env.one_am.moves import values_laid
from jailbreak_env.one_am.state import LEADER, TURN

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
        f"Tunnel: {_spaced(tunnel) or 'empty'}",
        f"Cell:   {_spaced(faces(state['cell'])) or 'empty'}",
        f"Deck:   {_plural(state['deck_size'], 'card')}",
    ]
    for seat in range(state["num_players"]):
        marker = ">" if seat == state["to_move"] and not state["is_over"] else " "
        score = _plural(state["scores"][seat], "point")
        lines.append(f"{marker} Seat {seat}, {score}: {_hand(state, seat, seat in shown)}")
    if move := last_move(state):
        lines.append(f"Last move: {move}")
    return "\n".join(lines)


def status(state: Any) -> str:
    if not state["is_over"]:
        return f"seat {state['to_move']} {_TASKS[state['phase']]}"
    ended = state["deck_size"] == 0 or state["escaped"] >= state["escapes_to_end"]
    if not (ended and state["round"] == state["rounds"] and state["phase"] == TURN):
        return f"game over, forfeited by seat {state['to_move']}"
    scores = state["scores"][: state["num_players"]].tolist()
    winners = [str(seat) for seat, score in enumerate(scores) if score == min(scores)]
    if len(winners) == 1:
        return f"game over, seat {winners[0]} wins"
    return f"game over, seats {' and '.join(winners)} share the win"


def last_move(state: Any) -> str:
    """The latest move as everyone saw it; empty before the first."""
    action = int(state["last_action"])
    if action < 0:
        return ""
    if action == PASS:
        deed = "passed"
    elif action < DRAW_DECK:
        deed = f"{'played' if action < SHOOT else 'shot ahead with'} {_spaced(values_laid(action))}"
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
        return _spaced(faces(state["hands"][seat]))
    known = _spaced(faces(state["known"][seat]))
    return _plural(size, "card") + (f", known: {known}" if known else "")


def _spaced(cards: Iterable[Any]) -> str:
    return " ".join(map(str, cards))


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
