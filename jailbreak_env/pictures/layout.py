"""Where everything goes. The size depends on the number of seats alone, as a video needs.

There are two layouts: a wide one, and a narrow one in which a phone shows text at its full size.
"""

import functools
import itertools
import textwrap
from collections.abc import Iterator, Sequence

from jailbreak_env.pictures.scene import TONES, Card, Pile, Scene, Seat
from jailbreak_env.pictures.shapes import INK, Box, Drawing, Part, Polygon, Shape, Text, symbol
from jailbreak_env.pictures.words import plural, sentence, short_names

WIDE, MARGIN = 768, 16
HEADER, MIDDLE, SEAT, FOOTER = 48, 112, 64, 48  # heights: multiples of 16 suit video codecs
NAMEPLATE = 176
NARROW, NARROW_MIDDLE, NARROW_SEAT, NARROW_FOOTER = 352, 80, 88, 64
NARROWEST = 21  # the least room in which a card's face can be read
SMALLEST = 11  # font size
ACCENT, CARD_EDGE, MUTED = "#d98a00", "#7d8496", 0.72
# A generous width of a character, over the font's size: a browser's font is not known here.
CHARACTER = 0.58


def lay_out_wide(heading: str, scene: Scene, names: Sequence[str]) -> Drawing:
    width, top = WIDE - 2 * MARGIN, HEADER + MIDDLE
    status = Text(WIDE - MARGIN, 31, sentence(scene.status), 17, anchor="end", bold=True)
    header = (
        Text(MARGIN, 31, heading, 16, opacity=MUTED),
        _fitted(status, width - len(heading) * 16 * CHARACTER),
    )
    middle = _middle(scene.middle, MARGIN, HEADER, width, MIDDLE - 10)
    labels = _labels(scene, names, 15)
    seats = [
        _wide_seat(seat, labels[number], top + SEAT * number, number == scene.to_move)
        for number, seat in enumerate(scene.seats)
    ]
    bottom = top + SEAT * len(seats)
    footer = _footer(scene.last_move, MARGIN, bottom, width, FOOTER)
    return Drawing(WIDE, bottom + FOOTER, (header, middle, *seats, footer))


def lay_out_narrow(heading: str, scene: Scene, names: Sequence[str]) -> Drawing:
    """The first pile in the middle has a row to itself, and a seat's cards go under its name."""
    width, top = NARROW - 2, HEADER + 2 * NARROW_MIDDLE
    header = (
        Text(1, 17, heading, 14, opacity=MUTED),
        _fitted(Text(1, 38, sentence(scene.status), 17, bold=True), width),
    )
    middle = [
        _middle(piles, 1, HEADER + NARROW_MIDDLE * row, width, NARROW_MIDDLE - 5)
        for row, piles in enumerate([scene.middle[:1], scene.middle[1:]])
    ]
    labels = _labels(scene, names, 26)
    seats = [
        _narrow_seat(seat, labels[number], top + NARROW_SEAT * number, number == scene.to_move)
        for number, seat in enumerate(scene.seats)
    ]
    bottom = top + NARROW_SEAT * len(seats)
    footer = _footer(scene.last_move, 1, bottom, width, NARROW_FOOTER)
    return Drawing(NARROW, bottom + NARROW_FOOTER, (header, *middle, *seats, footer))


def _labels(scene: Scene, names: Sequence[str], longest_name: int) -> list[str]:
    if not names:
        return [f"Seat {seat}" for seat in range(len(scene.seats))]
    return [f"Seat {seat}: {name}" for seat, name in enumerate(short_names(names, longest_name))]


def _footer(last_move: str, x: float, top: float, width: float, height: int) -> Part:
    columns, most = int(width / (13 * 0.54)), height // 14
    lines = textwrap.wrap(f"Last move: {last_move}", columns, max_lines=most, placeholder=" ...")
    first = top + height / 2 + 9 - 7 * len(lines)
    texts = (Text(x, first + 14 * row, line, 13) for row, line in enumerate(lines))
    return tuple(texts) if last_move else ()


@functools.lru_cache(256)
def _middle(piles: tuple[Pile, ...], left: float, top: float, across: float, height: float) -> Part:
    shapes: list[Shape] = []
    edge = height // 10
    for pile, x, width in _share(piles, left, across, padding=20):
        shapes.append(Box(x, top, width, height, 10, INK, opacity=0.07))
        label = Text(x + 10, top + 10 + edge, pile.label, 13, opacity=MUTED)
        shapes.append(_fitted(label, width - 12))
        shapes.extend(_pile(pile, x + 10, top + 3 * edge, width - 20, height - 4 * edge))
    return tuple(shapes)


@functools.lru_cache(256)
def _wide_seat(seat: Seat, label: str, top: float, to_move: bool) -> Part:
    width, left, room = WIDE - 2 * MARGIN, MARGIN + 22, NAMEPLATE - 26
    return (
        *_panel(MARGIN, top, width, SEAT - 5, to_move),
        _fitted(Text(left, top + 20, label, 14, bold=True), room),
        Text(left, top + 36, plural(seat.score, "point"), 13),
        _fitted(Text(left, top + 51, seat.note, 12, opacity=MUTED), room),
        *_piles(seat.piles, MARGIN + NAMEPLATE, top + 5, width - NAMEPLATE - 6, SEAT - 15),
    )


@functools.lru_cache(256)
def _narrow_seat(seat: Seat, label: str, top: float, to_move: bool) -> Part:
    return (
        *_panel(1, top, NARROW - 2, NARROW_SEAT - 4, to_move),
        _fitted(Text(23, top + 19, label, 14, bold=True), NARROW - 96),
        Text(NARROW - 8, top + 19, plural(seat.score, "point"), 13, anchor="end"),
        Text(23, top + 33, seat.note, 12, opacity=MUTED),
        *_piles(seat.piles, 7, top + 37, NARROW - 14, NARROW_SEAT - 44),
    )


def _panel(x: float, y: float, width: float, height: float, to_move: bool) -> list[Shape]:
    panel = Box(x, y, width, height, 10, INK, opacity=0.04)
    if not to_move:
        return [panel]
    outline = panel._replace(fill=None, edge=ACCENT, opacity=1, edge_width=2)
    arrow = Polygon(((x + 7, y + 9), (x + 17, y + 15), (x + 7, y + 21)), ACCENT)
    return [panel._replace(fill=ACCENT, opacity=0.13), outline, arrow]


def _piles(
    piles: tuple[Pile, ...], left: float, y: float, across: float, height: float
) -> Iterator[Shape]:
    for pile, x, width in _share(piles, left, across, padding=0):
        yield from _pile(pile, x, y, width, height)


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
            yield symbol(str(count), centre, y + 0.4 * height, size, ink)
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
    yield symbol(card.face, centre, y + height * (0.33 if below else 0.5), size, ink)
    if below:
        below = below if card.mark in "♠♥♦♣" else card.mark + times
        size = min(max(0.27 * height, SMALLEST if height > 30 else 9), 1.5 * width / len(below))
        yield symbol(below, centre, y + 0.75 * height, size, ink)


def _fitted(text: Text, room: float) -> Text:
    """The text within a width: a little smaller if need be, and then cut short."""
    size = max(min(text.size, room / CHARACTER / max(len(text.text), 1)), SMALLEST)
    most = int(room / CHARACTER / size + 0.01)
    words = text.text if len(text.text) <= most else text.text[: max(most - 2, 0)] + "..."
    return text._replace(text=words, size=size)
