"""Plots of means with their intervals: as dots in rows, and as learning curves."""

import dataclasses
import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from markupsafe import Markup

from jailbreak_env.support.errors import require_extra
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import write_output
from jailbreak_experiments.reports import render

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The Okabe-Ito colours, which colour-blind readers can tell apart. Black follows the theme.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "currentColor")
# In pixels: the room for text on a small phone, the width of a letter, and the height of a line.
PHONE = 276
LETTER = 7
LINE = 15
MARGIN = 8  # percent of the width, which on a small phone has room for half of "100%"
# The picture of curves and the edges of its axes, in pixels. It fits a phone.
WIDTH = 400
LEFT = 44
RIGHT = 376
TOP = 36
BOTTOM = 256
FORMATS = ("svg", "pdf", "png")


class Dot(NamedTuple):
    row: str
    mean: float
    interval: Sequence[float] | None
    series: str = ""
    reference: float | None = None  # drawn as a dashed line across the dot's row


class _Drawing:
    """A plot draws itself as SVG, which needs no library, and with matplotlib for print."""

    def html(self) -> Markup:
        raise NotImplementedError

    def _draw(self, axes: "Axes") -> None:
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        kind = plot_format(path)
        write_output(path, self.html() + "\n" if kind == "svg" else self._for_print(kind))

    def _for_print(self, kind: str) -> bytes:
        import matplotlib
        from matplotlib.figure import Figure

        notes = {"CreationDate": None} if kind == "pdf" else {}  # the same plot, the same bytes
        file = io.BytesIO()
        # Publishers refuse the default font type, 3. A user's name with $ in it is no formula.
        with matplotlib.rc_context({"pdf.fonttype": 42, "text.parse_math": False}):
            figure = Figure(figsize=(4, 3))
            self._draw(figure.subplots())
            figure.savefig(file, format=kind, dpi=200, bbox_inches="tight", metadata=notes)
        return file.getvalue()


@dataclasses.dataclass(frozen=True)
class Plot(_Drawing):
    """Dots in rows, as SVG that can be squeezed to any screen while its text keeps its size.

    For that, places across it are percentages, and its words are wrapped to a phone's width.
    """

    title: str
    axis: str
    dots: Sequence[Dot]
    scale: float = 1  # 100 for percentages
    unit: str = ""

    def html(self) -> Markup:
        series = list(dict.fromkeys(dot.series for dot in self.dots))
        values = [v for d in self.dots for v in (d.mean, d.reference, *(d.interval or ()))]
        ticks = round_ticks([self.scale * value for value in values if value is not None])

        def x(value: float, scale: float = self.scale) -> str:
            share = (scale * value - ticks[0]) / (ticks[-1] - ticks[0])
            return f"{MARGIN + (100 - 2 * MARGIN) * share:.2f}%"

        title = wrapped(self.title, letter=8)
        legend, top = lay_out_legend(series, LINE * len(title) + 16)
        bands: dict[str, dict[str, Any]] = {}
        bottom = top
        for row in dict.fromkeys(dot.row for dot in self.dots):
            lines = wrapped(row)
            marks_top = bottom + LINE * len(lines) + 3
            bands[row] = {"lines": lines, "top": bottom, "marks_top": marks_top, "reference": None}
            bottom = bands[row]["bottom"] = marks_top + 7 * len(series) + 8
        marks = []
        for dot in self.dots:
            place = series.index(dot.series)
            low, high = dot.interval or (dot.mean, dot.mean)
            figure = f"{self.scale * dot.mean:z.2f}{self.unit}"
            marks.append(
                {
                    "x": x(dot.mean),
                    "low": x(low),
                    "high": x(high),
                    "y": bands[dot.row]["marks_top"] + 6 + 7 * place,
                    "colour": COLOURS[place % len(COLOURS)],
                    "tip": ", ".join(filter(None, [dot.row, dot.series])) + f": {figure}",
                }
            )
            if dot.reference is not None:
                bands[dot.row]["reference"] = x(dot.reference)
        return render(
            "reports/templates/plot.svg",
            title=title,
            axis=wrapped(self.axis, letter=6),
            line=LINE,
            top=top,
            bottom=bottom,
            bands=bands.values(),
            ticks=[(x(tick, 1), f"{tick:zg}{self.unit}") for tick in ticks],
            legend=legend,
            marks=marks,
        )

    def _draw(self, axes: "Axes") -> None:
        rows = list(dict.fromkeys(dot.row for dot in self.dots))
        series = list(dict.fromkeys(dot.series for dot in self.dots))
        markers = {}  # one of each series, for the legend
        for dot in self.dots:
            row = rows.index(dot.row)
            place = series.index(dot.series)
            y = row + 0.5 * (place + 0.5) / len(series) - 0.25
            colour = _printed(COLOURS[place % len(COLOURS)])
            (markers[dot.series],) = axes.plot(self.scale * dot.mean, y, "o", color=colour, ms=4)
            if dot.interval:
                low, high = dot.interval
                axes.hlines(y, self.scale * low, self.scale * high, color=colour)
            if dot.reference is not None:
                axes.vlines(self.scale * dot.reference, row - 0.5, row + 0.5, "grey", "dashed")
        axes.figure.set_size_inches(4, 0.7 + 0.5 * len(rows))  # type: ignore[union-attr]
        axes.set(title=self.title, xlabel=self.axis, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), rows)
        axes.xaxis.set_major_formatter(lambda value, _: f"{value:zg}{self.unit}")
        axes.grid(axis="x", alpha=0.3)
        if len(series) > 1:
            axes.legend(
                markers.values(), series, bbox_to_anchor=(1, 1), loc="upper left", frameon=False
            )


class Point(NamedTuple):
    series: str
    at: float
    mean: float
    interval: Sequence[float] | None


@dataclasses.dataclass(frozen=True)
class Curves(_Drawing):
    """Shares over the course of training, as lines with bands."""

    title: str
    axis: str
    points: Sequence[Point]

    def html(self) -> Markup:
        across = round_ticks([0, *(point.at for point in self.points)])
        up = round_ticks([v for p in self.points for v in (p.mean, *(p.interval or ()))])

        def x(at: float) -> float:
            return round(float(np.interp(at, (across[0], across[-1]), (LEFT, RIGHT))), 1)

        def y(share: float) -> float:
            return round(float(np.interp(share, (up[0], up[-1]), (BOTTOM, TOP))), 1)

        curves = []
        below = BOTTOM + 58  # where the next line of the legend goes
        for label, colour, line, band in self._curves():
            line, band = ([(x(at), y(share)) for at, share in each] for each in (line, band))
            curves.append((label, colour, line, band, below))
            below += 16 * len(label) + 2
        return render(
            "reports/templates/curves.svg",
            plot=self,
            box={"width": WIDTH, "height": below, "left": LEFT, "right": RIGHT, "bottom": BOTTOM},
            across=[(x(tick), _in_short(tick)) for tick in across],
            up=[(y(tick), f"{100 * tick:zg}%") for tick in up],
            curves=curves,
        )

    def _draw(self, axes: "Axes") -> None:
        axes.set(title=self.title, xlabel=self.axis)
        axes.xaxis.set_major_formatter(lambda at, _: _in_short(at))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:zg}%")
        axes.grid(alpha=0.3)
        for label, colour, line, band in self._curves():
            axes.fill(*zip(*band, strict=True), color=_printed(colour), alpha=0.2, linewidth=0)
            text = "\n".join(f" {words}" for words in label)  # a leading _ would hide the label
            axes.plot(*zip(*line, strict=True), ".-", color=_printed(colour), label=text)
        axes.legend(loc="upper left", bbox_to_anchor=(-0.15, -0.2), frameon=False)

    def _curves(self) -> Iterator[tuple[list[str], str, Any, Any]]:
        """Each one's label in lines, its colour, its points, and the corners of its band."""
        for place, name in enumerate(dict.fromkeys(point.series for point in self.points)):
            points = [point for point in self.points if point.series == name]
            band = [(p.at, p.interval[0]) for p in points if p.interval]
            band += [(p.at, p.interval[1]) for p in reversed(points) if p.interval]
            line = [(point.at, point.mean) for point in points]
            yield wrapped(name), COLOURS[place % len(COLOURS)], line, band


def plot_format(path: PathLike) -> str:
    """The format that a file's name asks for, if it can be written here."""
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise ValueError(f"a plot is saved as .svg, .pdf or .png, and {path} ends in none of them")
    if kind != "svg":
        require_extra("notebook", "matplotlib")
    return kind


def _printed(colour: str) -> str:
    return colour.replace("currentColor", "black")


def _in_short(number: float) -> str:
    units = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
    size, letter = next((unit for unit in units if number >= unit[0]), (1, ""))
    return f"{number / size:g}{letter}"


def round_ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values."""
    low = min(values)
    high = max(values)
    if high - low < 1e-6:
        low, high = low - 1, high + 1
    rough = (high - low) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    counts = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return [round(count * step, 9) for count in counts]


def lay_out_legend(series: Sequence[str], top: int) -> tuple[list[dict[str, Any]], int]:
    """Each named series with its place and colour, and the legend's lower edge."""
    entries = []
    x = PHONE  # so that the first begins a line
    bottom = top
    for place, name in enumerate(series if series != [""] else []):
        if x + LETTER * len(name) >= PHONE:
            x = 12
            y = bottom + 6
        lines = wrapped(name)
        entries.append({"x": x, "y": y, "lines": lines, "colour": COLOURS[place % len(COLOURS)]})
        x += 24 + LETTER * len(name)
        bottom = y + LINE * len(lines) - 2
    return entries, bottom


def wrapped(words: str, letter: int = LETTER) -> list[str]:
    return textwrap.wrap(words, PHONE // letter, drop_whitespace=False)
