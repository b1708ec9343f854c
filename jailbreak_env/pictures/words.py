"""Phrases that the games share when they describe a table."""

from collections.abc import Iterable
from typing import Any


def spaced(cards: Iterable[Any]) -> str:
    return " ".join(map(str, cards))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def seat_line(state: Any, seat: int, holding: str) -> str:
    """A seat's score and what it holds, with a mark if it is to move."""
    marker = ">" if seat == state["to_move"] and not state["is_over"] else " "
    return f"{marker} Seat {seat}, {plural(state['scores'][seat], 'point')}: {holding}"
