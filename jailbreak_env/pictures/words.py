"""Phrases that the games share when they describe a table."""

from collections.abc import Callable, Iterable
from typing import Any


def spaced(cards: Iterable[Any]) -> str:
    return " ".join(map(str, cards))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def seat_line(state: Any, seat: int, holding: str) -> str:
    """A seat's score and what it holds, with a mark if it is to move."""
    marker = ">" if seat == state["to_move"] and not state["is_over"] else " "
    return f"{marker} Seat {seat}, {plural(state['scores'][seat], 'point')}: {holding}"


def verdict(state: Any, best: Callable[[list[int]], int]) -> str:
    """Who won a finished game. `best` picks the winning score: `min` or `max`."""
    scores = state["scores"][: state["num_players"]].tolist()
    winners = [str(seat) for seat, score in enumerate(scores) if score == best(scores)]
    if len(winners) == 1:
        return f"game over, seat {winners[0]} wins"
    return f"game over, seats {' and '.join(winners)} share the win"
