"""The advantage of each seat, when all play alike."""

from jailbreak_env.one_am.state import TABLE_SIZES
from jailbreak_experiments.intervals import share_of
from jailbreak_experiments.reports.cells import percent
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.studies.lab import Findings, Lab


def study(lab: Lab, deals: int) -> Findings:
    rows, lines, dots = [], [], []
    for players in TABLE_SIZES:
        wins = [lab.self_play(entrant, deals, num_players=players).wins for entrant in lab.ladder]
        for seat in range(players):
            lines.append([str(players), str(seat)])
            for entrant, shares in zip(lab.ladder, wins, strict=True):
                share = share_of(shares[:, seat])
                row = {"policy": entrant.name, "players": players, "seat": seat}
                rows.append(row | share.under("win_share"))
                lines[-1].append(percent(rows[-1], "win_share"))
                gain = [bound - 1 / players for bound in share.interval or ()]
                place = f"{players} players, seat {seat}"
                dots.append(Dot(place, share.mean - 1 / players, gain, entrant.name, 0))
    headings = ["players", "seat", *(entrant.name for entrant in lab.ladder)]
    return Findings(
        rows,
        [Table("Win share by seat, with one policy in every seat", headings, lines, labels=2)],
        Plot("The advantage of each seat", "win share minus a fair share", dots, 100, "%"),
    )
