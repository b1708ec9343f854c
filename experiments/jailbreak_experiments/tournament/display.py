"""A result's figures as tables and plots."""

from collections.abc import Iterator, Sequence
from typing import Any

from jailbreak_env.engine.spec import find_spec
from jailbreak_experiments.reports.cells import (
    Row,
    counted,
    duration,
    one_line,
    percent,
    plus_minus,
    told_apart,
)
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.report import Page
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.tournament.document import Document

DESIGNS = {
    "duel": "One {first} among copies of {last}.",
    "field": "One of each policy among copies of {last}.",
    "pairings": "One of each policy among copies of each other one.",
    "mixed": "All at one table, in the order given.",
}


def forfeits_table(names: Sequence[str], rows: Sequence[Row]) -> Table:
    lines = [
        [name, one_line(row.get("first_fault") or ""), f"{row.get('forfeits', 0):,}"]
        for name, row in zip(names, rows, strict=True)
    ]
    note = "A fault ends the game: that seat gets no win share, and the others divide the win."
    return Table("Forfeits", ["policy", "first fault", "games forfeited"], lines, note, labels=2)


def entrants_table(names: Sequence[str], entrants: Sequence[Row]) -> Table:
    lines = [
        [
            name,
            one_line(entrant["source"] or "a Python object"),
            one_line(entrant.get("digest", entrant["sha256"]) or "unknown")[:16],
        ]
        for name, entrant in zip(names, entrants, strict=True)
    ]
    return Table("Entrants", ["policy", "source", "digest begins"], lines, labels=3)


class Display:
    def __init__(self, document: Document) -> None:
        self.document, self.spec = document, find_spec(document["game"])
        self.names = told_apart(entrant["name"] for entrant in document["entrants"])
        self.sizes = [table["num_players"] for table in document["tables"]]

    def page(self) -> Page:
        sections = [(f"{players} players", list(self._parts(players))) for players in self.sizes]
        appendix = [entrants_table(self.names, self.document["entrants"]), self._rules()]
        title = f"Arena: {self.spec.title}"
        return Page(title, self._lead(), sections, appendix, self.document["command"])

    def _lead(self) -> str:
        document = self.document
        design = DESIGNS[document["design"]].format(first=self.names[0], last=self.names[-1])
        deals, seed = document["deals"], document["seed"]
        lines = [f"{design} {counted(deals, 'deal')} of seed {seed}, each through every seat."]
        if limit := document.get("time_limit"):
            lines.append(f"A decision may take {limit:g} s.")
        lines.append("Intervals are 95%, over deals.")
        if document.get("stop_early"):
            saved = document.get("most_deals", deals) - deals
            if saved:
                lines.append(f"Stopped early, once decided, which saved {counted(saved, 'deal')}.")
            lines.append(
                "The verdicts and their intervals of win share allow for stopping at any time. "
                "Other figures do not, and tend to overstate a lead."
            )
        return "\n".join(lines)

    def _rows(self, section: str, players: int) -> list[Any]:
        return [row for row in self.document[section] if row["players"] == players]

    def _parts(self, players: int) -> Iterator[Table | Plot]:
        results = self._rows("results", players)
        yield self._results(players)
        if self.document.get("on_fault") == "forfeit":
            yield forfeits_table([self.names[row["entrant"]] for row in results], results)
        dots = [self._dot(row, "win_share", 1 / players) for row in results]
        yield Plot("Win share", "per seat played; the dashed line is a fair share", dots, 100, "%")
        dots = [self._dot(row, "margin", 0) for row in results]
        yield Plot("Margin", "points a game better than the others' mean", dots)
        if self._rows("comparisons", players):
            yield self._comparisons(players)
        if self._rows("cross_play", players):
            yield self._cross_play(players)
        if ratings := sorted(self._rows("ratings", players), key=lambda row: -row["rating"]):
            yield self._ratings(ratings)
            dots = [self._dot(row, "rating", 0) for row in ratings]
            yield Plot("Rating", f"Elo scale; {self.spec.yardstick} is 0", dots)
        yield self._seats(players)

    def _dot(self, row: Row, key: str, reference: float) -> Dot:
        return Dot(self.names[row["entrant"]], row[key], row[f"{key}_ci"], reference=reference)

    def _results(self, players: int) -> Table:
        tallies, results = self.document["tallies"], self._rows("results", players)
        times = {
            row["entrant"]: row["seconds_per_decision"] for row in self._rows("timing", players)
        }
        headings = ["policy", "win share", "mean points", "margin"]
        headings += [one_line(name).replace("_", " ") for name in tallies]
        rows = [
            [
                self.names[row["entrant"]],
                percent(row, "win_share"),
                plus_minus(row, "mean_points"),
                plus_minus(row, "margin", "+"),
                *(f"{row[name]:.1%}" for name in tallies),
                duration(times.get(row["entrant"])),
            ]
            for row in results
        ]
        note = f"Figures are per seat played, and a fair share is {1 / players:.1%}. "
        if self.document["design"] in ("pairings", "field"):
            note += "A row is a mean over the tables at which that policy met the others listed. "
        elif self.document["design"] == "duel" and players > 2:
            note += f"The second has {players - 1} seats, so its share counts that many times. "
        note += f"{'Fewest' if self.spec.point_value < 0 else 'Most'} points wins; "
        note += "a positive margin is good."
        if any(row["truncated_games"] for row in results):
            note += " Some games reached the length limit, and count as draws."
        if any(row.get("forfeits") for row in results):
            note += " A forfeited game counts its points so far, and its margin has the penalty."
        return Table(f"Results with {players} players", [*headings, "decision"], rows, note)

    def _comparisons(self, players: int) -> Table:
        """Each difference stands beside the two figures that it is the difference of."""
        shares = {row["entrant"]: row["win_share"] for row in self._rows("results", players)}
        design, count = self.document["design"], len(shares)
        note = "A minus B, deal by deal, against the same field."
        if design == "pairings":
            shares = {k: (s * (count - 1) + 1 / players) / count for k, s in shares.items()}
            note += (
                f" That field is all {count} listed policies, A and B included, and among its own "
                "copies a policy has a fair share and no margin. So the figures here differ from "
                f"those in Results, and a gap is {count - 1}/{count} of the gap there."
            )
        elif design != "field":
            note = (
                "A minus B, deal by deal, at the same table. Each margin in Results already counts "
                f"the other's points, so the gap in points is {players - 1}/{players} of theirs."
            )
        rows = [
            [
                self.names[row["entrant"]],
                self.names[row["other_entrant"]],
                one_line(row["verdict"]),
                *(f"{shares[row[key]]:.1%}" for key in ("entrant", "other_entrant")),
                percent(row, "win_share_gain", "+"),
                plus_minus(row, "margin_gain", "+"),
            ]
            for row in self._rows("comparisons", players)
        ]
        headings = ["A", "B", "verdict on A", "A wins", "B wins", "A minus B", "in points"]
        note += " The verdict goes by win share."
        return Table("Paired comparison", headings, rows, note, labels=3)

    def _cross_play(self, players: int) -> Table:
        found = {(r["entrant"], r["other_entrant"]): r for r in self._rows("cross_play", players)}
        rows, tints, fair = [], [], 1 / players
        for one, name in enumerate(self.names):
            cells = [found.get((one, other)) for other in range(len(self.names))]
            rows.append([name, *(percent(cell, "win_share") if cell else "-" for cell in cells)])
            gaps = [cell["win_share"] - fair if cell else 0 for cell in cells]
            tints.append([0, *(gap / (1 - fair if gap > 0 else fair) for gap in gaps)])
        note = (
            f"A cell is the win share of one seat of the row's policy, at a table with "
            f"{counted(players - 1, 'seat')} of the column's. A fair share is {fair:.1%}."
        )
        if len(self.names) > len(self._rows("results", players)):
            note += (
                f" {self.names[-1]} was not listed: it joined to anchor the ratings at 0, and its "
                "games count only here and in the ratings."
            )
        headings = ["one of", *(f"among {name}" for name in self.names)]
        return Table("Cross-play", headings, rows, note, tints=tints)

    def _ratings(self, ratings: list[Row]) -> Table:
        rows = [
            [
                self.names[row["entrant"]],
                f"{row['rating']:z.0f}",
                "anchor" if row["anchor"] else "[{:z.0f}, {:z.0f}]".format(*row["rating_ci"]),
            ]
            for row in ratings
        ]
        note = "Bradley-Terry on the Elo scale: 400 more is ten times as likely to win."
        return Table("Ratings", ["policy", "rating", "interval"], rows, note)

    def _seats(self, players: int) -> Table:
        results = self._rows("results", players)
        rows = [
            [str(seat), *(percent(row["by_seat"][seat], "win_share") for row in results)]
            for seat in range(players)
        ]
        headings = ["seat", *(self.names[row["entrant"]] for row in results)]
        return Table("Win share by seat", headings, rows)

    def _rules(self) -> Table:
        document = self.document
        rows = [
            [one_line(name), *(one_line(str(table.get(name))) for table in document["tables"])]
            for name in document["tables"][0]
        ]
        note = one_line(f"{document['environment']}, in jailbreak-env {document['release']}.")
        return Table("Rules", ["option", *(f"{size} players" for size in self.sizes)], rows, note)
