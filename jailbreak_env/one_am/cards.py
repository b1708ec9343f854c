"""Cards as people write them: 1 to 8, and "L" for a leader."""

from collections.abc import Sequence
from typing import Any

from jailbreak_env.one_am.state import LEADER

Card = int | str
FACES: tuple[Card, ...] = (*range(1, LEADER + 1), "L")


def face(card: int) -> Card:
    return "L" if card == LEADER else int(card) + 1


def faces(counts: Any) -> list[Card]:
    """Sorted cards, from a count of each."""
    cards: list[Card] = []
    for each, count in zip(FACES, counts.tolist(), strict=False):
        cards += [each] * count
    return cards


def tunnel_values(state: Any) -> list[int]:
    low, high = int(state["tunnel_low"]) + 1, int(state["tunnel_high"]) + 1
    return [low] * int(state["tunnel_size"]) if low == high else list(range(low, high + 1))


def tunnel_cards(state: Any) -> list[tuple[int, bool]]:
    """The tunnel's declared values, each with whether a leader stands for it."""
    values = tunnel_values(state)
    return [
        (value, values[index:].count(value) <= state["tunnel_leaders"][value - 1])
        for index, value in enumerate(values)
    ]


def with_leaders(values: Sequence[int], leaders: Sequence[int]) -> list[str]:
    """Declared values, marked as in "L4" for each of `leaders`. In a set, leaders come last."""
    return [
        f"L{value}" if values[index:].count(value) <= leaders.count(value) else str(value)
        for index, value in enumerate(values)
    ]
