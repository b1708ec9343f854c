"""An arena's figures laid out for a reader: the answer, the table that it rests on, and details."""

from collections.abc import Iterator

from jailbreak_env.engine.spec import find_spec
from jailbreak_experiments.reports import table
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.report import TERMS, Page, Ranking, cautions, identity
from jailbreak_experiments.reports.table import Row, Table, counted, one_line, percent, plus_minus

DESIGNS = {
    "duel": "One seat of each policy played among copies of the other",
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


class ArenaPage:
    """Reads the JSON of a result. The answer, the table and the plots all rank by one figure."""

    def __init__(self, document: Row) -> None:
        self._document = document
        self._spec = find_spec(document["game"])
        self._names = table.told_apart(entrant["name"] for entrant in document["entrants"])
        self.sizes = [options["num_players"] for options in document["tables"]]
        self._rankings = {players: self._ranking(players) for players in self.sizes}

    def leaders(self) -> list[Row]:
        """A row for each table size, unless only one policy was measured."""
        return [
            {
                "policy": self._document["entrants"][ranking.order[0]]["name"],
                "entrant": ranking.order[0],
                "players": players,
                "certain": not ranking.rivals(),
                "rivals": ranking.rivals(),
            }
            for players, ranking in self._rankings.items()
            if len(ranking.order) > 1
        ]

    def page(self) -> Page:
        sections = [(f"{players} players", list(self._details(players))) for players in self.sizes]
        sections.append(("What was played", [self._entrants(), self._rules()]))
        terms = TERMS | ARENA_TERMS
        for name in self._document["tallies"]:
            if name in TALLIES:
                terms[name.replace("_", " ")] = TALLIES[name]
        return Page(
            title=f"Arena: {self._spec.title}",
            answer=[f"With {players} players, {self._answer(players)}" for players in self.sizes],
            summary=self._summary(),
            remarks=list(self._remarks()),
            sections=sections,
            terms=terms,
            command=self._document["command"],
        )

    def _rows(self, section: str, players: int) -> list[Row]:
        return [row for row in self._document[section] if row["players"] == players]

    def _ranking(self, players: int) -> Ranking:
        rows = self._rows("results", players)
        if self._document["design"] == "field":
            rows = rows[:-1]  # the opponent is not ranked
        figures = {row["entrant"]: row for row in rows}
        gaps = {
            (row["entrant"], row["other_entrant"]): row
            for row in self._rows("comparisons", players)
        }
        return Ranking(self._names, figures, gaps, "win_share")

    def _results(self, players: int) -> dict[int, Row]:
        """By entrant, strongest first."""
        rows = {row["entrant"]: row for row in self._rows("results", players)}
        return {entrant: rows[entrant] for entrant in self._rankings[players].order}

    def _answer(self, players: int) -> str:
        results = self._results(players)
        if len(results) > 1:
            return self._rankings[players].answer()
        share = percent(results[0], "win_share")
        return (
            f"{self._names[0]} wins {share} among copies of {self._names[-1]}, "
            f"where a fair share is {1 / players:.1%}."
        )

    def _summary(self) -> Table:
        columns = [self._results(players) for players in self.sizes]

        def total(entrant: int) -> float:
            return sum(column[entrant]["win_share"] for column in columns)

        rows = []
        for entrant in sorted(columns[0], key=total, reverse=True):
            cells = [percent(column[entrant], "win_share") for column in columns]
            rows.append([self._names[entrant], *cells])
        rows.append(["(fair share)", *(f"{1 / players:.1%}" for players in self.sizes)])
        headings = ["policy", *(f"{players} players" for players in self.sizes)]
        return Table("Win share", headings, rows, self._setting())

    def _setting(self) -> str:
        document = self._document
        design = DESIGNS[document["design"]].format(last=self._names[-1])
        text = (
            f"{design}: {counted(document['deals'], 'deal')} of seed {document['seed']}, each "
            "from every seat. Brackets are 95% intervals."
        )
        for players, ranking in self._rankings.items():
            text += "".join(f" With {players} players, {each}" for each in ranking.overlaps())
        return text

    def _remarks(self) -> Iterator[str]:
        document = self._document
        saved = document["most_deals"] - document["deals"]
        if saved > 0:
            yield f"Stopped early, once decided, which saved {counted(saved, 'deal')}."
        elif document["stop_early"]:
            limit = counted(document["deals"], "deal")
            yield f"The run did not stop early: it reached its limit of {limit}."
        if any(row["truncated_games"] for row in document["results"]):
            yield "Some games reached the length limit, and count as draws."
        named = [(self._names[row["entrant"]], row) for row in document["results"]]
        yield from cautions(document, named)

    def _details(self, players: int) -> Iterator[Table | Plot]:
        results = self._results(players)
        dots = [
            Dot(self._names[entrant], row["win_share"], row["win_share_ci"], reference=1 / players)
            for entrant, row in results.items()
        ]
        yield Plot("Win share", "the dashed line is a fair share", dots, 100, "%")
        gap = "The difference of two win shares, deal by deal."
        if self._document["design"] == "pairings":
            yield self._cross_play(players)
            gap = "Head to head: the difference of a pair's two cells in the cross-play table."
            if self._rows("comparisons", players)[0]["field"]:
                gap = "The difference against all the listed policies, these two included."
        if len(results) > 1:
            yield self._rankings[players].table(gap)
        if self._document["ratings"]:
            yield self._ratings(players)
        yield self._points_and_speed(players)
        rows = [
            [self._names[entrant], *(percent(seat, "win_share") for seat in row["by_seat"])]
            for entrant, row in results.items()
        ]
        headings = ["policy", *(f"seat {seat}" for seat in range(players))]
        yield Table("Win share by seat", headings, rows)

    def _cross_play(self, players: int) -> Table:
        found = {
            (row["entrant"], row["other_entrant"]): row for row in self._rows("cross_play", players)
        }
        order = self._rankings[players].order
        fair = 1 / players
        rows = []
        tints = []
        for one in order:
            cells = [found.get((one, other)) for other in order]
            texts = [percent(cell, "win_share") if cell else "" for cell in cells]
            rows.append([self._names[one], *texts])
            gaps = [cell["win_share"] - fair if cell else 0 for cell in cells]
            tints.append([0, *(gap / (1 - fair if gap > 0 else fair) for gap in gaps)])
        note = (
            f"The win share of one seat of the row's policy, with {counted(players - 1, 'seat')} "
            "of the column's. The mean of a row is that policy's win share above."
        )
        headings = ["one of", *(f"among {self._names[other]}" for other in order)]
        return Table("Cross-play", headings, rows, note, tints=tints)

    def _ratings(self, players: int) -> Table:
        rows = []
        for row in sorted(self._rows("ratings", players), key=lambda row: -row["rating"]):
            interval = "" if row["anchor"] else " [{:z.0f}, {:z.0f}]".format(*row["rating_ci"])
            rows.append([self._names[row["entrant"]], f"{row['rating']:z.0f}{interval}"])
        note = (
            "On the Elo scale, 400 more is ten times as likely to win. "
            f"{self._spec.yardstick} is 0, and plays for that even if it was not listed."
        )
        return Table("Ratings", ["policy", "rating"], rows, note)

    def _points_and_speed(self, players: int) -> Table:
        tallies = self._document["tallies"]
        seconds = {
            row["entrant"]: row["seconds_per_decision"] for row in self._rows("timing", players)
        }
        rows = [
            [
                self._names[entrant],
                "" if row["mean_points"] is None else plus_minus(row, "mean_points"),
                plus_minus(row, "margin", "+"),
                *(f"{row[name]:.1%}" for name in tallies),
                table.duration(seconds.get(entrant)),
            ]
            for entrant, row in self._results(players).items()
        ]
        headings = ["policy", "points a game", "margin"]
        headings += [one_line(name).replace("_", " ") for name in tallies]
        headings.append("a decision")
        note = f"{'Fewest' if self._spec.point_value < 0 else 'Most'} points wins."
        if any(row.get("forfeits") for row in self._rows("results", players)):
            note += " Points leave forfeited games out, and a margin has their penalty."
        return Table("Points and speed", headings, rows, note)

    def _entrants(self) -> Table:
        rows = [
            [name, one_line(entrant["source"] or "a Python object"), *identity(entrant)]
            for name, entrant in zip(self._names, self._document["entrants"], strict=True)
        ]
        return Table("Policies", ["policy", "source", "steps", "digest"], rows, labels=2)

    def _rules(self) -> Table:
        document = self._document
        rows = [
            [one_line(name), *(one_line(str(options.get(name))) for options in document["tables"])]
            for name in document["tables"][0]
        ]
        note = one_line(f"{document['environment']}, in jailbreak-env {document['release']}.")
        return Table("Rules", ["option", *(f"{size} players" for size in self.sizes)], rows, note)
