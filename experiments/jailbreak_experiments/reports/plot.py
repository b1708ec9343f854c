"""The one kind of plot that the reports need: means and their intervals, in rows, as SVG.

Places across it are percentages, and its words are wrapped to a phone's width. So it can be
squeezed to any screen, and its text keeps its size.
"""

import dataclasses
import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from jailbreak_experiments.reports import render

# The Okabe-Ito colours, which colour-blind readers can tell apart. Black follows the theme.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "currentColor")
PHONE, LETTER, LINE = 330, 7, 15  # pixels
MARGIN = 6  # percent


class Dot(NamedTuple):
    row: str
    mean: float
    interval: Sequence[float] | None
    series: str = ""
    reference: float | None = None  # drawn as a dashed line across the dot's row


@dataclasses.dataclass(frozen=True)
class Plot:
    title: str
    axis: str
    dots: Sequence[Dot]
    scale: float = 1  # 100 for percentages
    unit: str = ""

    def svg(self) -> Markup:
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
