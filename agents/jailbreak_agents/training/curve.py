"""The learning curve."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter


def draw_curve(evaluations: Sequence[Mapping[str, Any]]) -> bytes:
    """A PNG with a line for each opponent and table size."""
    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    wins, points = figure.subplots(1, 2)
    for line in dict.fromkeys((row["players"], row["opponent"]) for row in evaluations):
        rows = [row for row in evaluations if (row["players"], row["opponent"]) == line]
        steps = [row["steps"] for row in rows]
        label = "{} players, against {}".format(*line).replace("$", r"\$")  # not mathematics
        wins.plot(steps, [row["win_share"] for row in rows], ".-", label=label)
        points.plot(steps, [row["mean_points"] for row in rows], ".-")
    wins.set(title="Win share", ylim=(-0.02, 1.02))
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    points.set(title="Mean points a game", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    for axes in (wins, points):
        axes.set_xlabel("decisions trained on")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()
