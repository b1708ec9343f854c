"""Plots of means with their intervals: as dots in rows, and as learning curves."""

import dataclasses
import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from jailbreak_env.support.errors import require_extra
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import write_output
from jailbreak_experiments.reports import render

# The Okabe-Ito colours, which colour-blind readers can tell apart. Black follows the theme.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "currentColor")
PHONE, LETTER, LINE = 330, 7, 15  # pixels
MARGIN = 6  # percent
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 400, 44, 376, 36, 256  # of curves, in pixels; fits a phone
FORMATS = ("svg", "pdf", "png")


class Dot(NamedTuple):
    row: str
    mean: float
    interval: Sequence[float] | None
    series: str = ""
    reference: float | None = None  # drawn as a dashed line across the dot's row


@dataclasses.dataclass(frozen=True)
class Plot:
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


class Point(NamedTuple):
    series: str
    at: float
    mean: float
    interval: Sequence[float] | None


@dataclasses.dataclass(frozen=True)
class Curves:
    """Shares over the course of training, as lines with bands."""

    title: str
    axis: str
    points: Sequence[Point]

    def save(self, path: PathLike) -> None:
        kind = plot_format(path)
        write_output(path, self.html() + "\n" if kind == "svg" else self._for_print(kind))

    def html(self) -> Markup:
        """As SVG, which needs no plotting library."""
        across = round_ticks([0, *(point.at for point in self.points)])
        up = round_ticks([v for p in self.points for v in (p.mean, *(p.interval or ()))])

        def x(at: float) -> float:
            return round(float(np.interp(at, (across[0], across[-1]), (LEFT, RIGHT))), 1)

        def y(share: float) -> float:
            return round(float(np.interp(share, (up[0], up[-1]), (BOTTOM, TOP))), 1)

        curves, below = [], BOTTOM + 58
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

    def _for_print(self, kind: str) -> bytes:
        import matplotlib
        from matplotlib.figure import Figure

        figure = Figure(figsize=(4, 3))
        axes = figure.subplots()
        axes.set(title=self.title, xlabel=self.axis)
        axes.xaxis.set_major_formatter(lambda at, _: _in_short(at))
        axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:zg}%")
        axes.grid(alpha=0.3)
        for label, colour, line, band in self._curves():
            colour = colour.replace("currentColor", "black")
            axes.fill(*zip(*band, strict=True), color=colour, alpha=0.2, linewidth=0)
            # Matplotlib would hide a label that starts with _, and typeset one that has $.
            text = "\n".join(f" {words}" for words in label).replace("$", r"\$")
            axes.plot(*zip(*line, strict=True), ".-", color=colour, label=text)
        axes.legend(loc="upper left", bbox_to_anchor=(-0.15, -0.2), frameon=False)
        notes = {"CreationDate": None} if kind == "pdf" else {}  # the same plot, the same bytes
        file = io.BytesIO()
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse its default, type 3
            figure.savefig(file, format=kind, dpi=200, bbox_inches="tight", metadata=notes)
        return file.getvalue()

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
        raise ValueError(f"curves are saved as .svg, .pdf or .png, and {path} ends in none of them")
    if kind != "svg":
        require_extra("notebook", "matplotlib")
    return kind


def _in_short(number: float) -> str:
    units = ((1e9, "G"), (1e6, "M"), (1e3, "k"))
    size, letter = next((unit for unit in units if number >= unit[0]), (1, ""))
    return f"{number / size:g}{letter}"


def round_ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values), max(values)
    if high - low < 1e-6:
        low, high = low - 1, high + 1
    rough = (high - low) / 6
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    counts = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return [round(count * step, 9) for count in counts]


def lay_out_legend(series: Sequence[str], top: int) -> tuple[list[dict[str, Any]], int]:
    """Each named series with its place and colour, and the legend's lower edge."""
    entries, x, bottom = [], PHONE, top
    for place, name in enumerate(series if series != [""] else []):
        if x + LETTER * len(name) >= PHONE:
            x, y = 12, bottom + 6
        lines = wrapped(name)
        entries.append({"x": x, "y": y, "lines": lines, "colour": COLOURS[place % len(COLOURS)]})
        x, bottom = x + 24 + LETTER * len(name), y + LINE * len(lines) - 2
    return entries, bottom


def wrapped(words: str, letter: int = LETTER) -> list[str]:
    return textwrap.wrap(words, PHONE // letter, drop_whitespace=False)
