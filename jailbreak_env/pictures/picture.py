"""The picture that games, views and environments hand out, as SVG, pixels or HTML."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jailbreak_env.pictures import markup
from jailbreak_env.pictures.layout import INK, WIDTH, Box, Shape, Text, height_of, lay_out
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.support.errors import check_choice, check_integer
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import output_file, write_output

if TYPE_CHECKING:
    from PIL.Image import Image

THEMES = {"light": ("#ffffff", "#1c1f2a"), "dark": ("#14171f", "#e9ebf2")}  # paper, ink
FONTS = "Helvetica,Arial,'Liberation Sans',sans-serif"
# Pillow does not smooth the edges of shapes, so they are drawn larger and then reduced.
OVERSAMPLING = 2
_ANCHORS = {"start": "ls", "middle": "ms", "end": "rs"}


class Picture:
    """The table at one moment. It displays itself in a notebook, and prints as text."""

    def __init__(self, title: str, scene: Scene, text: str, names: Sequence[str] = ()) -> None:
        self._title = title
        self._scene = scene
        self._text = text
        self._names = names

    def svg(self, theme: str | None = None) -> str:
        """Draw it as SVG.

        Args:
            theme: "light" or "dark", or None for the colours of the page around it.

        Returns:
            The text of an `<svg>` element.
        """
        colours = THEMES.get(check_choice("theme", theme, [None, *THEMES]))
        style = "" if colours is None else f";background:{colours[0]};color:{colours[1]}"
        shapes = "".join(map(_element, lay_out(self._title, self._scene, self._names)))
        height = height_of(self._scene)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
            f'width="{WIDTH}" role="img" aria-label="{escape(self._text)}" font-family="{FONTS}" '
            f'style="max-width:100%;height:auto{style}">{shapes}</svg>'
        )

    def image(self, theme: str = "light", scale: int = 1) -> Image:
        """Draw it in pixels.

        Args:
            theme: "light" or "dark".
            scale: From 1 to 4.

        Returns:
            A Pillow image, `768 * scale` pixels wide.
        """
        from PIL import Image

        paper, ink = THEMES[check_choice("theme", theme, THEMES)]
        zoom = check_integer("scale", scale, 1, 4) * OVERSAMPLING
        image = Image.new("RGB", (WIDTH * zoom, height_of(self._scene) * zoom), paper)
        _paint(image, lay_out(self._title, self._scene, self._names), zoom, ink)
        return image.reduce(OVERSAMPLING)

    def save(self, path: PathLike, theme: str = "light", scale: int = 1) -> None:
        """Write it to a file.

        Args:
            path: It ends in .png or .svg.
            theme: "light" or "dark".
            scale: From 1 to 4. A PNG is `768 * scale` pixels wide.
        """
        if check_choice("the file's suffix", Path(path).suffix.lower(), (".png", ".svg")) == ".svg":
            write_output(path, self.svg(theme))
            return
        image = self.image(theme, scale)
        with output_file(path) as file:
            image.save(file, "PNG", optimize=True)

    def html(self) -> str:
        """For a notebook, in its colours. In a narrow pane, the SVG's text would be too small."""
        table = markup.table(self._scene, self._names)
        return markup.with_fallback(
            f'<style>{markup.style()}</style><div class="jailbreak-picture">'
            f"{self.svg()}{table}<p>{markup.text(self._scene.last_move)}</p></div>",
            self._text,
        )

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        return self._text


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


def _paint(image: Image, shapes: Iterable[Shape], zoom: int, ink: str) -> None:
    from PIL import ImageColor, ImageDraw

    pen = ImageDraw.Draw(image, "RGBA")

    def rgba(colour: str | None, opacity: float = 1.0) -> tuple[int, ...] | None:
        if colour is None:
            return None
        return (*ImageColor.getrgb(ink if colour == INK else colour), round(255 * opacity))

    for shape in shapes:
        if isinstance(shape, Box):
            corners = (shape.x, shape.y, shape.x + shape.width, shape.y + shape.height)
            pen.rounded_rectangle(
                [round(zoom * each) for each in corners],
                round(zoom * shape.radius),
                rgba(shape.fill, shape.opacity),
                rgba(shape.edge, shape.opacity),
                round(zoom * shape.edge_width),
            )
        elif isinstance(shape, Text):
            bold = round(zoom * shape.size / 40) if shape.bold else 0
            size = max(round(zoom * shape.size), 1)
            mask, left, top = _lettering(shape.text, size, _ANCHORS[shape.anchor], bold)
            if shape.opacity < 1:
                mask = mask.point([round(level * shape.opacity) for level in range(256)])
            corner = (round(zoom * shape.x) + left, round(zoom * shape.y) + top)
            image.paste(ink if shape.fill == INK else shape.fill, corner, mask)
        else:
            pen.polygon([(zoom * x, zoom * y) for x, y in shape.points], rgba(shape.fill))


@functools.lru_cache(512)
def _lettering(text: str, size: int, anchor: str, bold: int) -> tuple[Image, int, int]:
    """A text's mask and its offset from the anchor. Setting type is most of a frame's cost."""
    from PIL import Image, ImageDraw

    font = _font(size)
    left, top, right, bottom = map(int, font.getbbox(text, anchor=anchor, stroke_width=bold))
    mask = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor, stroke_width=bold)
    return mask, left, top


@functools.lru_cache(128)
def _font(size: int) -> Any:
    """Pillow's own, which needs no display and no system fonts."""
    from PIL import ImageFont

    return ImageFont.load_default(size)
