"""What a leader in the opening hand is worth. The shuffle hands them out at random."""

from jailbreak_env.engine.rewards import margins
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import TABLE_SIZES
from jailbreak_experiments.intervals import slope_of
from jailbreak_experiments.reports.cells import plus_minus
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.studies.lab import Findings, Lab


def study(lab: Lab, deals: int) -> Findings:
    rows, dots, margin_lines, win_lines = [], [], [], []
    for players in TABLE_SIZES:
        margin_lines.append([str(players)])
        win_lines.append([str(players)])
        for entrant in lab.ladder:
            games = lab.self_play(entrant, deals, num_players=players)
            margin = slope_of(games.leaders, margins(SPEC, games.points))
            wins = slope_of(games.leaders.sum(axis=1), games.wins)
            row = {"policy": entrant.name, "players": players}
            rows.append(row | margin.under("margin_gain") | wins.under("win_share_gain"))
            margin_lines[-1].append(plus_minus(rows[-1], "margin_gain", "+"))
            win_lines[-1].append(plus_minus(rows[-1], "win_share_gain", "+", 100, 1))
            dots.append(Dot(f"{players} players", *margin, entrant.name, 0))
    headings = ["players", *(entrant.name for entrant in lab.ladder)]
    return Findings(
        rows,
        [
            Table("Points of margin gained in the round, for each leader", headings, margin_lines),
            Table("Percentage points of win share gained, for each leader", headings, win_lines),
        ],
        Plot("The worth of a leader in the opening hand", "points of margin in that round", dots),
    )
