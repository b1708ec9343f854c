"""A result's figures as tables and plots."""

from collections.abc import Iterator
from typing import Any

from jailbreak_env.engine.spec import find_spec
from jailbreak_experiments.reports.cells import Row, duration, one_line, percent, plus_minus
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.reports.templating import render
from jailbreak_experiments.tournament.document import Document

DESIGNS = {
    "duel": "One {first} among copies of {last}.",
    "field": "One of each policy among copies of {last}.",
    "pairings": "One of each policy among copies of each other one.",
    "mixed": "All at one table, in the order given.",
}


class Display:
    def __init__(self, document: Document) -> None:
        self.document, self.spec = document, find_spec(document["game"])
        names = [one_line(entrant["name"]) for entrant in document["entrants"]]
        self.names = [
            f"{name} #{place}" if names.count(name) > 1 else name
            for place, name in enumerate(names, 1)
        ]
        self.sizes = [table["num_players"] for table in document["tables"]]

    def lead(self) -> str:
        design = DESIGNS[self.document["design"]].format(first=self.names[0], last=self.names[-1])
        deals, seed = self.document["deals"], self.document["seed"]
        return (
            f"{design} {deals:,} deal{'s' * (deals != 1)} of seed {seed}, each through every seat."
            "\nIntervals are 95%, over deals."
        )

    def tables(self) -> list[Table]:
        """What a terminal or a notebook shows."""
        parts = (part for players in self.sizes for part in self._parts(players))
        return [part for part in parts if isinstance(part, Table)]

    def page(self) -> str:
        sections = [
            (
                f"{players} players",
                [p.html() if isinstance(p, Table) else p.svg() for p in self._parts(players)],
            )
            for players in self.sizes
        ]
        return render(
            "page.html",
            title=f"Arena: {self.spec.title}",
            lead=self.lead(),
            sections=[*sections, ("The run", [table.html() for table in self._provenance()])],
            command=one_line(self.document["command"] or ""),
        )

    def _rows(self, section: str, players: int) -> list[Any]:
        return [row for row in self.document[section] if row["players"] == players]

    def _parts(self, players: int) -> Iterator[Table | Plot]:
        results = self._rows("results", players)
        yield self._results(players)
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
        note = f"A fair share is {1 / players:.1%}. "
        note += f"{'Fewest' if self.spec.point_value < 0 else 'Most'} points wins; "
        note += "a positive margin is good."
        if any(row["truncated_games"] for row in results):
            note += " Some games reached the length limit, and count as draws."
        return Table(f"Results with {players} players", [*headings, "decision"], rows, note)

    def _comparisons(self, players: int) -> Table:
        comparisons = self._rows("comparisons", players)
        rows = [
            [
                self.names[row["entrant"]],
                self.names[row["other_entrant"]],
                one_line(row["verdict"]),
                percent(row, "win_share_gain", "+"),
                plus_minus(row, "margin_gain", "+"),
            ]
            for row in comparisons
        ]
        company = "against the same field" if comparisons[0]["field"] else "at the same table"
        note = f"A minus B, deal by deal, {company}. The verdict goes by win share."
        headings = ["A", "B", "verdict on A", "win share", "margin"]
        return Table("Paired comparison", headings, rows, note, labels=3)

    def _cross_play(self, players: int) -> Table:
        found = {(r["entrant"], r["other_entrant"]): r for r in self._rows("cross_play", players)}
        rows, tints, fair = [], [], 1 / players
        for one, name in enumerate(self.names):
            cells = [found.get((one, other)) for other in range(len(self.names))]
            rows.append([name, *(percent(cell, "win_share") if cell else "-" for cell in cells)])
            gaps = [cell["win_share"] - fair if cell else 0 for cell in cells]
            tints.append([0, *(gap / (1 - fair if gap > 0 else fair) for gap in gaps)])
        note = "The win share of one of the row's policy among copies of the column's."
        return Table("Cross-play", ["", *self.names], rows, note, tints=tints)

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

    def _provenance(self) -> Iterator[Table]:
        document = self.document
        rows = [
            [name, one_line(entrant["source"] or "a Python object"), entrant["sha256"] or ""]
            for name, entrant in zip(self.names, document["entrants"], strict=True)
        ]
        rows = [[name, source, one_line(digest[:16])] for name, source, digest in rows]
        yield Table("Entrants", ["policy", "source", "SHA-256 begins"], rows, labels=3)
        rows = [
            [one_line(name), *(one_line(str(table.get(name))) for table in document["tables"])]
            for name in document["tables"][0]
        ]
        note = one_line(f"{document['environment']}, in jailbreak-env {document['release']}.")
        yield Table("Rules", ["option", *(f"{size} players" for size in self.sizes)], rows, note)
