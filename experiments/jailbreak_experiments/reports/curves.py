"""Shares over the steps of training, as lines with bands, in SVG."""

import dataclasses
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from jailbreak_experiments.reports import render
from jailbreak_experiments.reports.plot import COLOURS, round_ticks

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 440, 44, 416, 36, 256  # pixels; narrow enough for a phone
LINE_LETTERS = 52


class Point(NamedTuple):
    series: str
    steps: int
    mean: float
    interval: Sequence[float] | None


@dataclasses.dataclass(frozen=True)
class Curves:
    title: str
    axis: str
    points: Sequence[Point]

    def svg(self) -> Markup:
        across = round_ticks([0, *(point.steps for point in self.points)])
        up = round_ticks(
            [v for point in self.points for v in (point.mean, *(point.interval or ()))]
        )

        def x(steps: float) -> float:
            return round(float(np.interp(steps, (across[0], across[-1]), (LEFT, RIGHT))), 1)

        def y(share: float) -> float:
            return round(float(np.interp(share, (up[0], up[-1]), (BOTTOM, TOP))), 1)

        curves, below = [], BOTTOM + 58
        for place, name in enumerate(dict.fromkeys(point.series for point in self.points)):
            points = [point for point in self.points if point.series == name]
            edges = [(x(p.steps), *map(y, p.interval)) for p in points if p.interval]
            label = textwrap.wrap(name, LINE_LETTERS)
            curve = {
                "colour": COLOURS[place % len(COLOURS)],
                "line": [(x(point.steps), y(point.mean)) for point in points],
                "band": [(at, low) for at, low, _ in edges]
                + [(at, hi) for at, _, hi in edges[::-1]],
                "label": label,
                "y": below,
            }
            curves.append(curve)
            below += 16 * len(label) + 2
        return render(
            "reports/templates/curves.svg",
            plot=self,
            box={"width": WIDTH, "height": below, "left": LEFT, "right": RIGHT, "bottom": BOTTOM},
            across=[(x(tick), _in_short(tick)) for tick in across],
            up=[(y(tick), f"{100 * tick:zg}%") for tick in up],
            curves=curves,
        )


def _in_short(number: float) -> str:
    size, letter = next(
        (u for u in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if number >= u[0]), (1, "")
    )
    return f"{number / size:g}{letter}"
