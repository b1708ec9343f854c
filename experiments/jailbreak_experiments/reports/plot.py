"""The one kind of plot that the reports need: means and their intervals, in rows, as SVG."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from jailbreak_experiments.reports.templating import render

# The Okabe-Ito colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
WIDTH, MARGIN, LETTER, LONGEST_LABEL = 720, 24, 7, 36  # pixels, and then letters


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
        rows = list(dict.fromkeys(dot.row for dot in self.dots))
        series = list(dict.fromkeys(dot.series for dot in self.dots))
        left = MARGIN + LETTER * max(len(_shortened(row)) for row in rows)
        values = [v for d in self.dots for v in (d.mean, d.reference, *(d.interval or ()))]
        ticks = _ticks([self.scale * value for value in values if value is not None])
        stretch = (WIDTH - MARGIN - left) / (ticks[-1] - ticks[0])

        def x(value: float, scale: float = self.scale) -> float:
            return round(left + (scale * value - ticks[0]) * stretch, 1)

        legend = _legend(series)
        top, height = (legend[-1]["y"] + 14 if legend else 36), 18 + 7 * len(series)
        bands = {row: {"name": row, "label": _shortened(row), "reference": None} for row in rows}
        marks = []
        for dot in self.dots:
            place = series.index(dot.series)
            low, high = dot.interval or (dot.mean, dot.mean)
            figure = f"{self.scale * dot.mean:.2f}{self.unit}"
            marks.append(
                {
                    "x": x(dot.mean),
                    "low": x(low),
                    "high": x(high),
                    "y": top + height * rows.index(dot.row) + 12.5 + 7 * place,
                    "colour": COLOURS[place % len(COLOURS)],
                    "tip": ", ".join(filter(None, [dot.row, dot.series])) + f": {figure}",
                }
            )
            if dot.reference is not None:
                bands[dot.row]["reference"] = x(dot.reference)  # type: ignore[assignment]
        return render(
            "plot.svg",
            plot=self,
            width=WIDTH,
            left=left,
            top=top,
            bottom=top + height * len(rows),
            height=height,
            bands=bands.values(),
            ticks=[(x(tick, 1), f"{tick:zg}{self.unit}") for tick in ticks],
            legend=legend,
            marks=marks,
        )


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers that span the values."""
    low, high = min(values), max(values)
    if high - low < 1e-6:
        low, high = low - 1, high + 1
    rough = (high - low) / 8
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    counts = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
    return [round(count * step, 9) for count in counts]


def _legend(series: Sequence[str]) -> list[dict[str, Any]]:
    entries, x, y = [], 18, 44
    for place, name in enumerate(series if series != [""] else []):
        label = _shortened(name)
        if x + LETTER * len(label) > WIDTH - MARGIN:
            x, y = 18, y + 18
        entries.append({"x": x, "y": y, "label": label, "colour": COLOURS[place % len(COLOURS)]})
        x += 28 + LETTER * len(label)
    return entries


def _shortened(label: str) -> str:
    """Both ends are kept, because paths tend to differ at the end."""
    half = LONGEST_LABEL // 2
    return label if len(label) <= LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"
