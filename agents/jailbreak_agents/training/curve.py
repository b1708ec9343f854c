"""The learning curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from jailbreak_env.support.files import atomic_file


def plot_curve(evaluations: Sequence[Mapping[str, Any]], opponent: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    wins, points = figure.subplots(1, 2)
    for players in sorted({row["players"] for row in evaluations}):
        rows = [row for row in evaluations if row["players"] == players]
        steps = [row["steps"] for row in rows]
        wins.plot(steps, [row["win_share"] for row in rows], ".-", label=f"{players} players")
        points.plot(steps, [row["mean_points"] for row in rows], ".-")
    wins.set(title=f"Win share against {opponent}", ylim=(-0.02, 1.02))
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    wins.legend(loc="lower right")
    points.set(title="Mean points a game", ylim=(0, None))
    for axes in (wins, points):
        axes.set_xlabel("decisions trained on")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    with atomic_file(path) as file:
        figure.savefig(file, format="png")
