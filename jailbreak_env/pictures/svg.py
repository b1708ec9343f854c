"""A drawing as SVG. With no theme it takes the colour of the text around it, light or dark."""

from html import escape

from jailbreak_env.pictures.shapes import Box, Drawing, Shape, Text

FONTS = "Helvetica,Arial,'Liberation Sans',sans-serif"


def to_svg(drawing: Drawing, description: str, colours: tuple[str, str] | None = None) -> str:
    """`colours` are the paper and the ink."""
    width, height = drawing.width, drawing.height
    theme = "" if colours is None else f";background:{colours[0]};color:{colours[1]}"
    shapes = "".join(element(shape) for part in drawing.parts for shape in part)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'role="img" aria-label="{escape(description)}" font-family="{FONTS}" '
        f'style="max-width:100%;height:auto{theme}">{shapes}</svg>'
    )


def element(shape: Shape) -> str:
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
