"""A table as any game describes it: piles of cards and seats to draw, and the shared phrases."""

from collections.abc import Iterable, Sequence
from os.path import commonprefix
from typing import Any, NamedTuple

# A card's colours, paper then ink, which are the same in light and dark themes.
TONES = {
    "coral": ("#f6a495", "#1c1f2a"),
    "orange": ("#f8c285", "#1c1f2a"),
    "yellow": ("#f3e58a", "#1c1f2a"),
    "green": ("#b1dc92", "#1c1f2a"),
    "teal": ("#8ad9c8", "#1c1f2a"),
    "blue": ("#9bc8f5", "#1c1f2a"),
    "violet": ("#c0b1f2", "#1c1f2a"),
    "pink": ("#f2b3dc", "#1c1f2a"),
    "night": ("#1c1f2a", "#ffd75e"),
    "red": ("#fdfbf6", "#c0222c"),
    "black": ("#fdfbf6", "#1c1f2a"),
    "back": ("#55638a", "#ffffff"),
}


class Card(NamedTuple):
    face: str  # one or two ASCII characters; empty if the card is face down
    tone: str  # a key of TONES
    mark: str = ""  # small, under the face: one of ♠ ♥ ♦ ♣, or an ASCII character
    highlights: tuple[str, ...] = ()  # classes in HTML, with which a page points at the card


FACE_DOWN = Card("", "back")


class Pile(NamedTuple):
    """Cards side by side. Any number fit: they shrink, and equal neighbours are counted."""

    label: str  # drawn above the piles in the middle; a seat's piles go without
    cards: tuple[Card, ...]
    room: int  # its share of the row's width, in cards; keep it the same all through a game
    stacked: bool = False  # only the first card shows, with the count


class Seat(NamedTuple):
    score: int
    note: str  # a few words, such as "9 cards, 2 seen"
    piles: tuple[Pile, ...]


class Scene(NamedTuple):
    stage: str  # such as "Round 2 of 3"
    status: str  # such as "seat 1 to draw", or who has won
    to_move: int | None  # None once the game is over
    middle: tuple[Pile, ...]
    seats: tuple[Seat, ...]
    last_move: str  # as everyone saw it, with what it led to; empty before the first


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
