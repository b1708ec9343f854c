"""What a drawing is made of, and its SVG. A colour is "#rrggbb", or INK: that of the text."""

import math
from html import escape
from typing import NamedTuple

INK = "currentColor"
FONTS = "Helvetica,Arial,'Liberation Sans',sans-serif"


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


class Drawing(NamedTuple):
    width: int
    height: int
    shapes: list[Shape]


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


def to_svg(drawing: Drawing, description: str, colours: tuple[str, str] | None = None) -> str:
    """`colours` are the paper and the ink. Without them it follows the page around it."""
    width, height = drawing.width, drawing.height
    theme = "" if colours is None else f";background:{colours[0]};color:{colours[1]}"
    shapes = "".join(map(_element, drawing.shapes))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'role="img" aria-label="{escape(description)}" font-family="{FONTS}" '
        f'style="max-width:100%;height:auto{theme}">{shapes}</svg>'
    )


def _element(shape: Shape) -> str:
    if isinstance(shape, Box):
        edge = f' stroke="{shape.edge}" stroke-width="{shape.edge_width:g}"' if shape.edge else ""
        return (
            f'<rect x="{_n(shape.x)}" y="{_n(shape.y)}" width="{_n(shape.width)}" '
            f'height="{_n(shape.height)}" rx="{_n(shape.radius)}" fill="{shape.fill or "none"}"'
            f"{edge}{_opacity(shape.opacity)}/>"
        )
    if isinstance(shape, Text):
        weight = ' font-weight="bold"' if shape.bold else ""
        # MathJax would typeset whatever a name has between two dollar signs.
        text = escape(shape.text).replace("$", "<tspan>$</tspan>")
        return (
            f'<text x="{_n(shape.x)}" y="{_n(shape.y)}" font-size="{_n(shape.size)}" '
            f'fill="{shape.fill}" text-anchor="{shape.anchor}"{weight}{_opacity(shape.opacity)}>'
            f"{text}</text>"
        )
    points = " ".join(f"{_n(x)},{_n(y)}" for x, y in shape.points)
    return f'<polygon points="{points}" fill="{shape.fill}"/>'


def _n(number: float) -> str:
    return f"{round(number, 1):g}"


def _opacity(opacity: float) -> str:
    return "" if opacity == 1 else f' opacity="{opacity:g}"'
