"""A scene as boxes, texts and polygons. A colour is "#rrggbb", or INK: that of the text."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jailbreak_env.pictures.scene import (
    TONES,
    Card,
    Pile,
    Scene,
    Seat,
    plural,
    seat_labels,
    sentence,
)

WIDTH, MARGIN = 768, 16
INSIDE = WIDTH - 2 * MARGIN
HEADER, MIDDLE, SEAT, FOOTER = 48, 112, 64, 48  # heights: multiples of 16 suit video codecs
NAMEPLATE = 176
NARROWEST = 21  # the least room in which a card's face can be read
SMALLEST = 11  # font size
INK, ACCENT, CARD_EDGE, MUTED = "currentColor", "#d98a00", "#7d8496", 0.72
# A generous width of a character, over the font's size: a browser's font is not known here.
CHARACTER = 0.58


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    radius: float
    fill: str | None
    edge: str | None = None
    opacity: float = 1.0
    edge_width: float = 1.0


class Text(NamedTuple):
    x: float
    y: float  # of the baseline
    text: str
    size: float
    fill: str = INK
    anchor: str = "start"  # or "middle" or "end"
    bold: bool = False
    opacity: float = 1.0


class Polygon(NamedTuple):
    points: tuple[tuple[float, float], ...]
    fill: str


Shape = Box | Text | Polygon


def _lobe(x: float, y: float, radius: float, first: int, last: int) -> list[tuple[float, float]]:
    """Part of a circle, between two angles in degrees. The y axis points down."""
    angles = (math.radians(first + (last - first) * step / 8) for step in range(9))
    return [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]


# Pillow's own font has no suits, so they are outlines, each within -1..1.
_STEM = [(0.1, 0.35), (0.35, 1.0), (-0.35, 1.0), (-0.1, 0.35)]
SUITS = {
    "♦": [(0.0, -1.0), (0.8, 0.0), (0.0, 1.0), (-0.8, 0.0)],
    "♥": [(0.0, 1.0), *_lobe(-0.47, -0.4, 0.5, 140, 340), *_lobe(0.47, -0.4, 0.5, 200, 400)],
    "♠": [
        (0.0, -1.0),
        *_lobe(0.48, 0.2, 0.42, -45, 150),
        *_STEM,
        *_lobe(-0.48, 0.2, 0.42, 30, 225),
    ],
    "♣": [
        *_lobe(0.0, -0.55, 0.43, 115, 425),
        *_lobe(0.54, 0.2, 0.43, -135, 160),
        *_STEM,
        *_lobe(-0.54, 0.2, 0.43, 20, 315),
    ],
}


def height_of(scene: Scene) -> int:
    """It depends on the number of seats alone, as a video needs."""
    return HEADER + MIDDLE + SEAT * len(scene.seats) + FOOTER


def lay_out(title: str, scene: Scene, names: Sequence[str]) -> Iterator[Shape]:
    heading = f"{title} · {scene.stage}"
    status = Text(WIDTH - MARGIN, 31, sentence(scene.status), 17, anchor="end", bold=True)
    yield Text(MARGIN, 31, heading, 16, opacity=MUTED)
    yield _fitted(status, INSIDE - len(heading) * 16 * CHARACTER)
    for pile, x, width in _share(scene.middle, MARGIN, INSIDE, padding=20):
        yield Box(x, HEADER, width, MIDDLE - 10, 10, INK, opacity=0.07)
        yield _fitted(Text(x + 10, HEADER + 20, pile.label, 13, opacity=MUTED), width - 12)
        yield from _pile(pile, x + 10, HEADER + 30, width - 20, MIDDLE - 50)
    for number, label in enumerate(seat_labels(len(scene.seats), names, 15)):
        top = HEADER + MIDDLE + SEAT * number
        yield from _seat(scene.seats[number], label, top, number == scene.to_move)
    if scene.last_move:
        words, columns = f"Last move: {scene.last_move}", int(INSIDE / (13 * 0.54))
        lines = textwrap.wrap(words, columns, max_lines=3, placeholder=" ...")
        first = height_of(scene) - FOOTER / 2 + 9 - 7 * len(lines)
        yield from (Text(MARGIN, first + 14 * row, line, 13) for row, line in enumerate(lines))


def _seat(seat: Seat, label: str, top: float, to_move: bool) -> Iterator[Shape]:
    panel = Box(MARGIN, top, INSIDE, SEAT - 5, 10, INK, opacity=0.04)
    left, room = MARGIN + 22, NAMEPLATE - 26
    if to_move:
        yield panel._replace(fill=ACCENT, opacity=0.13)
        yield panel._replace(fill=None, edge=ACCENT, opacity=1, edge_width=2)
        yield Polygon(((left - 15, top + 9), (left - 5, top + 15), (left - 15, top + 21)), ACCENT)
    else:
        yield panel
    yield _fitted(Text(left, top + 20, label, 14, bold=True), room)
    yield Text(left, top + 36, plural(seat.score, "point"), 13)
    yield _fitted(Text(left, top + 51, seat.note, 12, opacity=MUTED), room)
    for pile, x, width in _share(seat.piles, MARGIN + NAMEPLATE, INSIDE - NAMEPLATE - 6, padding=0):
        yield from _pile(pile, x, top + 5, width, SEAT - 15)


def _share(
    piles: tuple[Pile, ...], x: float, width: float, padding: int
) -> Iterator[tuple[Pile, float, float]]:
    """Each pile with its left edge and its width."""
    gap = 10
    spare = width + gap - (gap + padding) * len(piles)
    for pile in piles:
        own = padding + spare * pile.room / sum(each.room for each in piles)
        yield pile, x, own
        x += own + gap


def _pile(pile: Pile, x: float, y: float, width: float, height: float) -> Iterator[Shape]:
    full = round(height * 0.72)
    if not pile.cards:
        yield Box(x, y, min(full, width), height, 5, None, INK, opacity=0.25)
    elif pile.stacked:
        yield from _card(pile.cards[0], x, y, min(full, width), height, len(pile.cards))
    else:
        heaps: list[tuple[Card, int | None]] = [(card, None) for card in pile.cards]
        if len(heaps) * NARROWEST > width:
            counts = ((card, len(list(same))) for card, same in itertools.groupby(pile.cards))
            heaps = [(card, count if count > 1 else None) for card, count in counts]
        lines = 1 if len(heaps) * NARROWEST <= width else 2
        columns = -(-len(heaps) // lines)
        step, tall = min(full + 4, (width + 2) / columns), (height + 2) / lines - 2
        for index, (card, count) in enumerate(heaps):
            line, column = divmod(index, columns)
            wide = min(full, step - 2)
            yield from _card(card, x + step * column, y + (tall + 2) * line, wide, tall, count)


def _card(
    card: Card, x: float, y: float, width: float, height: float, count: int | None
) -> Iterator[Shape]:
    """One card, or `count` of them."""
    paper, ink = TONES[card.tone]
    centre = x + width / 2
    yield Box(x, y, width, height, min(5, width / 5), paper, CARD_EDGE)
    if not card.face:
        if count is not None:
            size = min(0.38 * height, 1.4 * width / len(str(count)))
            yield _symbol(str(count), centre, y + 0.4 * height, size, ink)
            noun = "card" if count == 1 else "cards"  # a bare number would pass for a face
            yield Text(centre, y + 0.8 * height, noun, min(SMALLEST, width / 2.6), ink, "middle")
            return
        for bar in (-1, 0, 1):
            left = centre + bar * width / 4.5 - 1
            yield Box(left, y + 0.2 * height, 2, 0.6 * height, 1, ink, opacity=0.35)
        return
    times = "" if count is None else f"x{count}"
    below = card.mark or times
    size = min((0.46 if height > 30 else 0.56) * height, 1.45 * width / len(card.face))
    yield _symbol(card.face, centre, y + height * (0.33 if below else 0.5), size, ink)
    if below:
        below = below if card.mark in "♠♥♦♣" else card.mark + times
        size = min(max(0.27 * height, SMALLEST if height > 30 else 9), 1.5 * width / len(below))
        yield _symbol(below, centre, y + 0.75 * height, size, ink)


def _symbol(mark: str, x: float, y: float, size: float, fill: str) -> Shape:
    """A suit or a character, centred on a point."""
    if mark not in SUITS:
        return Text(x, y + 0.36 * size, mark, size, fill, "middle", bold=True)
    return Polygon(tuple((x + dx * size / 2, y + dy * size / 2) for dx, dy in SUITS[mark]), fill)


def _fitted(text: Text, room: float) -> Text:
    """The text within a width: a little smaller if need be, and then cut short."""
    size = max(min(text.size, room / CHARACTER / max(len(text.text), 1)), SMALLEST)
    most = int(room / CHARACTER / size + 0.01)
    words = text.text if len(text.text) <= most else text.text[: max(most - 2, 0)] + "..."
    return text._replace(text=words, size=size)
