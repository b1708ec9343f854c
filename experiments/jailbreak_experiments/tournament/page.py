"""An arena's figures laid out for a reader: the answer, the table that it rests on, and details."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jailbreak_env.engine.spec import find_spec
from jailbreak_experiments.reports import table
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.report import TERMS, Page, Part, Ranking, cautions, identity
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


class Figure(NamedTuple):
    """That by which a run ranks its policies."""

    key: str
    title: str
    show: Callable[[Row, str, str], str]


WIN_SHARE = Figure("win_share", "Win share", percent)


class ArenaPage:
    """Reads the JSON of a result. The answer, the table and the plots all rank by one figure."""

    def __init__(self, document: Row) -> None:
        self._document = document
        self._spec = find_spec(document["game"])
        self._names = table.told_apart(entrant["name"] for entrant in document["entrants"])
        self.sizes = [options["num_players"] for options in document["tables"]]
        self._figure = WIN_SHARE
        if document["reward"]:
            title = f"Reward a game, by {one_line(document['reward']['name'])}"
            self._figure = Figure("reward", title, table.number)
        self._has_groups = any("runs" in entrant for entrant in document["entrants"])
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
            answer=[f"{self._seating(players)}, {self._answer(players)}" for players in self.sizes],
            summary=self.summary(),
            remarks=list(self._remarks()),
            sections=sections,
            terms=terms,
            command=self._document["command"],
            plot=self.plot(self.sizes) if self._has_groups else None,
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
        return Ranking(self._names, figures, gaps, self._figure.key, self._figure.show)

    def _results(self, players: int) -> dict[int, Row]:
        """By entrant, strongest first."""
        rows = {row["entrant"]: row for row in self._rows("results", players)}
        return {entrant: rows[entrant] for entrant in self._rankings[players].order}

    def _seating(self, players: int) -> str:
        """At a mixed table, each policy always moves after the same one, which sways its figure."""
        has_order = self._document["design"] == "mixed" and players > 2
        return f"With {players} players in this order" if has_order else f"With {players} players"

    def _answer(self, players: int) -> str:
        results = self._results(players)
        if len(results) > 1:
            return self._rankings[players].answer()
        name = self._names[0]
        figure = self._shown(results[0])
        among = f"among copies of {self._names[-1]}"
        if self._figure != WIN_SHARE:
            return f"{name} gets a reward of {figure} {among}."
        return f"{name} wins {figure} {among}, where a fair share is {1 / players:.1%}."

    def _shown(self, row: Row) -> str:
        return self._figure.show(row, self._figure.key, "")

    def summary(self, with_runs: bool = True) -> Table:
        """A row for each policy or group, and a column for each table size."""
        columns = [self._results(players) for players in self.sizes]

        def total(entrant: int) -> float:
            return sum(column[entrant][self._figure.key] for column in columns)

        rows = []
        for entrant in sorted(columns[0], key=total, reverse=True):
            cells = [column[entrant] for column in columns]
            rows.append([self._names[entrant], *map(self._shown, cells)])
            if with_runs and "runs" in cells[0]:
                for run in zip(*(cell["runs"] for cell in cells), strict=True):
                    rows.append([f"- {one_line(run[0]['policy'])}", *map(self._shown, run)])
        if self._figure == WIN_SHARE:
            rows.append(["(fair share)", *(f"{1 / players:.1%}" for players in self.sizes)])
        headings = ["policy", *(f"{players} players" for players in self.sizes)]
        return Table(self._figure.title, headings, rows, self._setting())

    def plot(self, sizes: Sequence[int]) -> Plot:
        """The table's figures at these sizes, with a group's runs beneath its mean."""
        key = self._figure.key
        series = "mean, with its interval" if self._has_groups else ""
        dots = []
        for players in sizes:
            fair = 1 / players if self._figure == WIN_SHARE else None
            for entrant, row in self._results(players).items():
                label = self._names[entrant] + (f", {players} players" if len(sizes) > 1 else "")
                dots.append(Dot(label, row[key], row[f"{key}_ci"], series, fair))
                dots += [Dot(label, run[key], None, "one run") for run in row.get("runs", ())]
        title = self._figure.title
        if self._document["design"] == "field":
            title += f" among copies of {self._names[-1]}"
        if self._figure == WIN_SHARE:
            return Plot(title, "the dashed line is a fair share", dots, 100, "%")
        return Plot(title, "more is better", dots)

    def _setting(self) -> str:
        document = self._document
        design = DESIGNS[document["design"]].format(last=self._names[-1])
        text = (
            f"{design}: {counted(document['deals'], 'deal')} of seed {document['seed']}, each "
            "from every seat. Brackets are 95% intervals"
        )
        text += " over deals, and over a group's runs." if self._has_groups else "."
        if self._has_groups:
            runs = [
                f"{counted(len(entrant['runs']), 'run')} of {name}"
                for name, entrant in zip(self._names, document["entrants"], strict=True)
                if "runs" in entrant
            ]
            text += f" The means are of {table.and_list(runs)}."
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
        named = []
        for row in document["results"]:
            named.append((self._names[row["entrant"]], row))
            named += [(one_line(run["policy"]), run) for run in row.get("runs", ())]
        yield from cautions(document, named)

    def _details(self, players: int) -> Iterator[Part]:
        results = self._results(players)
        yield self.plot([players])
        gap = "The difference of two policies' figures, deal by deal."
        if self._document["design"] == "pairings":
            yield self._cross_play(players)
            gap = "Head to head: the difference of a pair's two cells in the cross-play table."
            if self._rows("comparisons", players)[0]["field"]:
                gap = "The difference against all the listed policies, these two included."
        if self._figure != WIN_SHARE and self._document["cross_play"]:
            gap = "Head to head: the difference of how far each was above the mean of its table."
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
        rows = []
        tints = []
        for one in order:
            cells = [found.get((one, other)) for other in order]
            rows.append([self._names[one], *(self._shown(cell) if cell else "" for cell in cells)])
            tints.append([0, *(_tint(cell) if cell else 0 for cell in cells)])
        note = (
            f"One seat of the row's policy, with {counted(players - 1, 'seat')} of the column's. "
            "The mean of a row is that policy's figure above."
        )
        headings = ["one of", *(f"among {self._names[other]}" for other in order)]
        is_tinted = self._figure == WIN_SHARE
        return Table("Cross-play", headings, rows, note, tints=tints if is_tinted else None)

    def _ratings(self, players: int) -> Table:
        rows = []
        for row in sorted(self._rows("ratings", players), key=lambda row: -row["rating"]):
            interval = "" if row["anchor"] else " [{:z.0f}, {:z.0f}]".format(*row["rating_ci"])
            rows.append([self._names[row["entrant"]], f"{row['rating']:z.0f}{interval}"])
        note = (
            "From the wins, on the Elo scale: 400 more is ten times as likely to win. "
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
        if self._document["on_fault"] == "forfeit":
            note += " Points leave forfeited games out, and a margin has their penalty."
        return Table("Points and speed", headings, rows, note)

    def _entrants(self) -> Table:
        rows = [
            [name, one_line(run["source"] or "a Python object"), *identity(run)]
            for name, entrant in zip(self._names, self._document["entrants"], strict=True)
            for run in entrant.get("runs", [entrant])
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


def _tint(row: Row) -> float:
    """From -1 for no wins, through 0 for a fair share, to 1 for all."""
    fair = 1 / row["players"]
    gap = row["win_share"] - fair
    return gap / (1 - fair) if gap > 0 else gap / fair
