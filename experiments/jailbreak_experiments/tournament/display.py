"""The arena's report: who leads at each table size, and then the details, strongest first."""

from collections.abc import Iterator
from typing import Any

from jailbreak_env.engine.spec import find_spec
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.report import TERMS, Page, Ranking, conduct, identity
from jailbreak_experiments.reports.table import (
    Row,
    Table,
    counted,
    duration,
    one_line,
    percent,
    plus_minus,
    told_apart,
)

DESIGNS = {
    "duel": "One seat of {first} played among copies of {last}",
    "field": "One seat of each policy played among copies of {last}",
    "pairings": "One seat of each policy played among copies of each rival in turn",
    "mixed": "All played at one table, in the order given",
}
ARENA_TERMS = {
    "margin": "By how many points a game a policy did better than the mean of the other seats.",
    "a decision": "The mean time that a policy took to choose one move.",
}
TALLIES = {
    "escape_rate": "The share of rounds in which a policy got rid of all its cards.",
    "hunt_rate": "The share of hunts that a policy joined.",
}


class Display:
    def __init__(self, document: Row) -> None:
        self.document, self.spec = document, find_spec(document["game"])
        self.names = told_apart(entrant["name"] for entrant in document["entrants"])
        self.sizes = [table["num_players"] for table in document["tables"]]
        self.rankings = {players: self._ranking(players) for players in self.sizes}

    def page(self) -> Page:
        document = self.document
        answer = [f"With {size} players, {self.rankings[size].answer()}" for size in self.sizes]
        sections = [(f"{players} players", list(self._details(players))) for players in self.sizes]
        tallies = {n.replace("_", " "): TALLIES[n] for n in document["tallies"] if n in TALLIES}
        return Page(
            f"Arena: {self.spec.title}",
            answer,
            self._summary(),
            list(self._remarks()),
            [*sections, ("What was played", [self._entrants(), self._rules()])],
            TERMS | ARENA_TERMS | tallies,
            document["command"],
        )

    def _rows(self, section: str, players: int) -> list[Any]:
        return [row for row in self.document[section] if row["players"] == players]

    def _ranking(self, players: int) -> Ranking:
        gaps = {(r["entrant"], r["other_entrant"]): r for r in self._rows("comparisons", players)}
        compared = {entrant for pair in gaps for entrant in pair}  # all but the `against` policy
        results = [row for row in self._rows("results", players) if row["entrant"] in compared]
        shares = {row["entrant"]: row["win_share"] for row in results}
        return Ranking(self.names, shares, gaps, "win_share_gain")

    def _results(self, players: int) -> dict[int, Row]:
        """By entrant, strongest first."""
        rows = {row["entrant"]: row for row in self._rows("results", players)}
        return {entrant: rows[entrant] for entrant in self.rankings[players].order}

    def _summary(self) -> Table:
        document, columns = self.document, [self._results(players) for players in self.sizes]
        order = sorted(columns[0], key=lambda k: -sum(c[k]["win_share"] for c in columns))
        rows = [[self.names[k], *(percent(c[k], "win_share") for c in columns)] for k in order]
        rows.append(["(fair share)", *(f"{1 / players:.1%}" for players in self.sizes)])
        design = DESIGNS[document["design"]].format(first=self.names[0], last=self.names[-1])
        note = (
            f"{design}: {counted(document['deals'], 'deal')} of seed {document['seed']}, each "
            "from every seat. Brackets are 95% intervals."
        )
        headings = ["policy", *(f"{players} players" for players in self.sizes)]
        return Table("Win share", headings, rows, note)

    def _remarks(self) -> Iterator[str]:
        document = self.document
        if (saved := document["most_deals"] - document["deals"]) > 0:
            yield f"Stopped early, once decided, which saved {counted(saved, 'deal')}."
        if limit := document["time_limit"]:
            yield f"A decision could take {limit:g} s."
        if any(row["truncated_games"] for row in document["results"]):
            yield "Some games reached the length limit, and count as draws."
        yield from conduct([(self.names[row["entrant"]], row) for row in document["results"]])
        yield from (f"Warning: {one_line(text)}" for text in document["warnings"])

    def _details(self, players: int) -> Iterator[Table | Plot]:
        results, fair = self._results(players), 1 / players
        dots = [
            Dot(self.names[entrant], row["win_share"], row["win_share_ci"], reference=fair)
            for entrant, row in results.items()
        ]
        yield Plot("Win share", "the dashed line is a fair share", dots, 100, "%")
        gap = "The difference of two win shares, deal by deal."
        if self._rows("cross_play", players):
            yield self._cross_play(players)
            gap = "Head to head: the difference of a pair's two cells in the cross-play table."
            if self._rows("comparisons", players)[0]["field"]:  # as stored by release 0.2.0
                gap = "The difference against all the listed policies, these two included."
        yield self.rankings[players].table(gap)
        if self._rows("ratings", players):
            yield self._ratings(players)
        yield self._play(players)
        rows = [
            [self.names[entrant], *(percent(seat, "win_share") for seat in row["by_seat"])]
            for entrant, row in results.items()
        ]
        yield Table("Win share by seat", ["policy", *(f"seat {k}" for k in range(players))], rows)

    def _cross_play(self, players: int) -> Table:
        found = {(r["entrant"], r["other_entrant"]): r for r in self._rows("cross_play", players)}
        order = self.rankings[players].order
        rows, tints, fair = [], [], 1 / players
        for one in order:
            cells = [found.get((one, other)) for other in order]
            rows.append([self.names[one], *(percent(c, "win_share") if c else "" for c in cells)])
            gaps = [cell["win_share"] - fair if cell else 0 for cell in cells]
            tints.append([0, *(gap / (1 - fair if gap > 0 else fair) for gap in gaps)])
        note = (
            f"The win share of one seat of the row's policy, with {counted(players - 1, 'seat')} "
            "of the column's. The mean of a row is that policy's win share above."
        )
        headings = ["one of", *(f"among {self.names[other]}" for other in order)]
        return Table("Cross-play", headings, rows, note, tints=tints)

    def _ratings(self, players: int) -> Table:
        rows = []
        for row in sorted(self._rows("ratings", players), key=lambda row: -row["rating"]):
            interval = "" if row["anchor"] else " [{:z.0f}, {:z.0f}]".format(*row["rating_ci"])
            rows.append([self.names[row["entrant"]], f"{row['rating']:z.0f}{interval}"])
        note = (
            "On the Elo scale, 400 more is ten times as likely to win. "
            f"{self.spec.yardstick} is 0, and plays for that even if it was not listed."
        )
        return Table("Ratings", ["policy", "rating"], rows, note)

    def _play(self, players: int) -> Table:
        tallies = self.document["tallies"]
        times = {r["entrant"]: r["seconds_per_decision"] for r in self._rows("timing", players)}
        rows = [
            [
                self.names[entrant],
                plus_minus(row, "mean_points"),
                plus_minus(row, "margin", "+"),
                *(f"{row[name]:.1%}" for name in tallies),
                duration(times.get(entrant)),
            ]
            for entrant, row in self._results(players).items()
        ]
        headings = ["policy", "points a game", "margin"]
        headings += [one_line(name).replace("_", " ") for name in tallies]
        note = f"{'Fewest' if self.spec.point_value < 0 else 'Most'} points wins."
        if any(row.get("forfeits") for row in self._rows("results", players)):
            note += " A forfeited game counts its points so far, and its margin has the penalty."
        return Table("Points and speed", [*headings, "a decision"], rows, note)

    def _entrants(self) -> Table:
        rows = [
            [name, one_line(entrant["source"] or "a Python object"), *identity(entrant)]
            for name, entrant in zip(self.names, self.document["entrants"], strict=True)
        ]
        return Table("Policies", ["policy", "source", "steps", "digest"], rows, labels=2)

    def _rules(self) -> Table:
        document = self.document
        rows = [
            [one_line(name), *(one_line(str(table.get(name))) for table in document["tables"])]
            for name in document["tables"][0]
        ]
        note = one_line(f"{document['environment']}, in jailbreak-env {document['release']}.")
        return Table("Rules", ["option", *(f"{size} players" for size in self.sizes)], rows, note)
