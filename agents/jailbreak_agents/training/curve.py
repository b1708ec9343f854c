"""A run's learning curve: the games that measure each of its points, and its plot."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_agents.algorithms.settings import Settings
from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.training.start import EVALUATION
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import Policy, as_player
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.kernels.chance import derive_seed, derive_seeds


def measure(policy: Policy, opponent: Entrant, players: int, settings: Settings) -> dict[str, Any]:
    """Play each deal from every seat, among copies of the opponent. No run trains on them."""
    spec = settings.spec
    games = np.arange(settings.eval_deals * players)
    deals, own_seats = np.divmod(games, players)
    seeds = derive_seeds(derive_seed(settings.seed, EVALUATION), deals)
    is_opponent = np.arange(players) != own_seats[:, None]
    policies = [as_player(policy, spec), opponent.player(spec)]
    seats = deal(policies, settings.table(players), seeds, is_opponent)
    seats.play()
    states = seats.games.states
    return {
        "players": players,
        "opponent": opponent.name,
        "win_share": float(shares_of(spec, states)[games, own_seats].mean()),
        "mean_points": float(states["scores"][games, own_seats].mean()),
    }


def draw_curve(evaluations: Sequence[Mapping[str, Any]]) -> bytes:
    """A PNG with a line for each opponent and table size."""
    # Imported here, because the command line lists the settings without this extra.
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, PercentFormatter

    lines: dict[str, list[Mapping[str, Any]]] = {}
    for row in evaluations:
        lines.setdefault(f"{row['players']} players, against {row['opponent']}", []).append(row)

    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    wins, points = figure.subplots(1, 2)
    for label, rows in lines.items():
        steps = [row["steps"] for row in rows]
        as_text = label.replace("$", r"\$")  # Matplotlib would read it as mathematics
        wins.plot(steps, [row["win_share"] for row in rows], ".-", label=as_text)
        points.plot(steps, [row["mean_points"] for row in rows], ".-")
    wins.set(title="Win share", ylim=(-0.02, 1.02))
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    points.set(title="Mean points a game", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    for axes in (wins, points):
        axes.set_xlabel("decisions trained on")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
