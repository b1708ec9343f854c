"""A table as any game describes it for drawing: piles of cards, seats, and a few words."""

from typing import NamedTuple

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
