"""What a layout is made of. A colour is "#rrggbb", or INK: the theme's own text colour."""

import math
from typing import NamedTuple

INK = "currentColor"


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
Part = tuple[Shape, ...]


class Drawing(NamedTuple):
    width: int
    height: int
    parts: tuple[Part, ...]  # a move changes few of them, so a replay stores each only once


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


def symbol(mark: str, x: float, y: float, size: float, fill: str) -> Shape:
    """A suit or a character, centred on a point."""
    if mark not in SUITS:
        return Text(x, y + 0.36 * size, mark, size, fill, "middle", bold=True)
    return Polygon(tuple((x + dx * size / 2, y + dy * size / 2) for dx, dy in SUITS[mark]), fill)
