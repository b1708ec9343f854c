"""How rounds end, by skill. A round that daybreak does not end is ended by escape."""

from jailbreak_env.one_am.state import TABLE_SIZES
from jailbreak_experiments.intervals import share_of
from jailbreak_experiments.reports.cells import percent
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.studies.lab import Findings, Lab


def study(lab: Lab, deals: int) -> Findings:
    rows, lines, dots = [], [], []
    for players in TABLE_SIZES:
        lines.append([str(players)])
        for entrant in lab.ladder:
            daybreaks = lab.self_play(entrant, deals, num_players=players).daybreaks
            escapes = share_of(1 - daybreaks)
            row = {"policy": entrant.name, "players": players}
            rows.append(row | escapes.under("by_escape") | share_of(daybreaks).under("by_daybreak"))
            lines[-1].append(percent(rows[-1], "by_escape"))
            dots.append(Dot(f"{players} players", *escapes, entrant.name))
    title = "Rounds ended by escape, with one policy in every seat"
    headings = ["players", *(entrant.name for entrant in lab.ladder)]
    return Findings(
        rows,
        [Table(title, headings, lines, "Daybreak ends all the others.")],
        Plot(title, "share of rounds; daybreak ends the others", dots, 100, "%"),
    )
