"""Phrases that the games share when they describe a table."""

from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any


def spaced(cards: Iterable[Any]) -> str:
    return " ".join(map(str, cards))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def short_names(names: Sequence[str], longest: int) -> list[str]:
    """Each name within a length. A long one keeps its end, or else the part that sets it apart."""

    def short(name: str) -> str:
        if len(name) <= longest:
            return name
        others = set(names) - {name}
        shared = [len(commonprefix([name, other])) for other in others]  # noqa: RUF071 (no paths)
        differs, room = max(shared, default=0), longest - 3
        if differs < longest // 3:
            return f"{name[: longest // 3]}...{name[longest // 3 - room :]}"
        first = differs - room // 3
        if first + room >= len(name):
            return f"...{name[-room:]}"
        return f"...{name[first : first + room - 3]}..."

    return [short(name) for name in names]


def seat_labels(seats: int, names: Sequence[str], longest_name: int) -> list[str]:
    """Such as "Seat 0: greedy", or "Seat 0" if there are no names."""
    if not names:
        return [f"Seat {seat}" for seat in range(seats)]
    names = ["".join(c if c.isprintable() else "?" for c in name) for name in names]
    return [f"Seat {seat}: {name}" for seat, name in enumerate(short_names(names, longest_name))]


def table_text(state: Any, middle: Iterable[str], holdings: Iterable[str], last_move: str) -> str:
    """The lines of `middle`, then each seat's score and what it holds, then the last move."""
    lines = list(middle)
    for seat, holding in enumerate(holdings):
        marker = ">" if seat == state["to_move"] and not state["is_over"] else " "
        lines.append(f"{marker} Seat {seat}, {plural(state['scores'][seat], 'point')}: {holding}")
    return "\n".join([*lines, f"Last move: {last_move}"] if last_move else lines)
