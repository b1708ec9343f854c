"""A drawing as a Pillow image, in Pillow's own font: it needs no display and no system fonts."""

import functools
from typing import Any

from PIL import Image, ImageColor, ImageDraw, ImageFont

from jailbreak_env.pictures.shapes import INK, Box, Drawing, Text

# Pillow does not smooth the edges of shapes, so they are drawn larger and then reduced.
OVERSAMPLING = 2
_ANCHORS = {"start": "ls", "middle": "ms", "end": "rs"}


def to_image(drawing: Drawing, colours: tuple[str, str], scale: int = 1) -> Image.Image:
    """`colours` are the paper and the ink."""
    paper, ink = colours
    zoom = scale * OVERSAMPLING
    image = Image.new("RGB", (drawing.width * zoom, drawing.height * zoom), paper)
    pen = ImageDraw.Draw(image, "RGBA")

    def paint(colour: str | None, opacity: float = 1.0) -> tuple[int, ...] | None:
        if colour is None:
            return None
        return (*ImageColor.getrgb(ink if colour == INK else colour), round(255 * opacity))

    for shape in drawing.shapes:
        if isinstance(shape, Box):
            corners = (shape.x, shape.y, shape.x + shape.width, shape.y + shape.height)
            pen.rounded_rectangle(
                [round(zoom * each) for each in corners],
                round(zoom * shape.radius),
                paint(shape.fill, shape.opacity),
                paint(shape.edge, shape.opacity),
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
            pen.polygon([(zoom * x, zoom * y) for x, y in shape.points], paint(shape.fill))
    return image.reduce(OVERSAMPLING)


@functools.lru_cache(512)
def _lettering(text: str, size: int, anchor: str, bold: int) -> tuple[Image.Image, int, int]:
    """A text's mask and its offset from the anchor. Setting type is most of a frame's cost."""
    font = _font(size)
    left, top, right, bottom = map(int, font.getbbox(text, anchor=anchor, stroke_width=bold))
    mask = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor, stroke_width=bold)
    return mask, left, top


@functools.lru_cache(128)
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
