"""What the arena returns: its figures, and a report that says first who leads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jailbreak_env.engine.spec import find_spec
from jailbreak_env.support.errors import brief, check_choice
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import CSV
from jailbreak_experiments import legacy
from jailbreak_experiments.reports import table
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.report import TERMS, Page, Ranking, Report, identity, section
from jailbreak_experiments.reports.table import Row, Table, counted, one_line, percent, plus_minus
from jailbreak_experiments.tournament.outcomes import SECTIONS, Outcomes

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


class ArenaResult(Report):
    """The figures of a run, from `arena` or `ArenaResult.load`. It prints its answer.

    Each section is a list of rows, as in the JSON. A figure's 95% interval is under its name with
    `_ci` added.

    Attributes:
        leaders: for each table size: who leads, whether that is `certain`, and unbeaten `rivals`.
        results: for each policy, in the order given: win_share, mean_points, margin and by_seat.
        comparisons: for each pair: win_share_gain, margin_gain and a verdict. They hold together.
        cross_play: for each policy among copies of each other one, if all pairings were played.
        ratings: for each policy and the anchor, if all pairings were played.
        timing: each policy's seconds_per_decision: the only figure that a repeated run changes.
        warnings: which networks played under rules that they never learned.
    """

    FORMAT, VERSION = "jailbreak-arena", 1

    leaders: list[Row] = section("leaders")
    cross_play: list[Row] = section("cross_play")
    ratings: list[Row] = section("ratings")
    timing: list[Row] = section("timing")

    def __init__(self, document: Row, outcomes: Outcomes | None = None) -> None:
        super().__init__(dict(document))
        self._outcomes, self._spec = outcomes, find_spec(document["game"])
        self._names = table.told_apart(entrant["name"] for entrant in document["entrants"])
        self._sizes = [options["num_players"] for options in document["tables"]]
        self._rankings = {players: self._ranking(players) for players in self._sizes}
        self._document["leaders"] = [
            {"policy": document["entrants"][ranking.order[0]]["name"], "entrant": ranking.order[0]}
            | {"players": players, "certain": not ranking.rivals(), "rivals": ranking.rivals()}
            for players, ranking in self._rankings.items()
        ]

    @staticmethod
    def _checked(stored: Row) -> Row:
        _check_rows(stored)
        return legacy.arena_result(stored)

    def matrix(self, figure: str = "win_share", players: int | None = None) -> np.ndarray:
        """The win_share or margin of one of the row's policy among copies of the column's.

        Both are in the order given. The diagonal is fair, and a pair that did not play is NaN.
        """
        check_choice("figure", figure, ("win_share", "margin"))
        sizes = self._sizes
        players = sizes[0] if players is None and len(sizes) == 1 else players
        if players is None or players not in sizes:
            raise ValueError(f"players must be one of this run's {sizes}, not {brief(players)}")
        if self._document["design"] == "mixed" and players > 2:
            raise ValueError("a mixed table has no pairs, and so no matrix")
        rows = self._rows("results", players)
        count, fair = len(rows), 1 / players if figure == "win_share" else 0
        cells = np.where(np.eye(count), fair, np.nan)
        among_the_last = [row | {"other_entrant": count - 1} for row in rows[:-1]]
        for row in self.cross_play or among_the_last:
            pair = row["entrant"], row["other_entrant"]
            if row["players"] == players and max(pair) < count:  # an unlisted anchor is left out
                cells[pair] = row[figure]
        # With two seats, what one gains the other loses.
        return np.where(np.isnan(cells), 2 * fair - cells.T, cells) if players == 2 else cells

    def save_csv(self, path: PathLike) -> None:
        """One row for each game."""
        if self._outcomes is None:
            raise ValueError("a result's JSON holds no single games: repeat the run to get a CSV")
        table.write_csv(path, CSV, _game_by_game(self._outcomes))

    def _page(self) -> Page:
        document = self._document
        answer = [f"With {size} players, {self._rankings[size].answer()}" for size in self._sizes]
        sections = [(f"{players} players", list(self._details(players))) for players in self._sizes]
        tallies = {n.replace("_", " "): TALLIES[n] for n in document["tallies"] if n in TALLIES}
        return Page(
            f"Arena: {self._spec.title}",
            answer,
            self._summary(),
            list(self._remarks()),
            [*sections, ("What was played", [self._entrants(), self._rules()])],
            TERMS | ARENA_TERMS | tallies,
            document["command"],
        )

    def _rows(self, name: str, players: int) -> list[Any]:
        return [row for row in self._document[name] if row["players"] == players]

    def _ranking(self, players: int) -> Ranking:
        gaps = {(r["entrant"], r["other_entrant"]): r for r in self._rows("comparisons", players)}
        compared = {entrant for pair in gaps for entrant in pair}  # all but the `against` policy
        results = [row for row in self._rows("results", players) if row["entrant"] in compared]
        shares = {row["entrant"]: row["win_share"] for row in results}
        return Ranking(self._names, shares, gaps, "win_share_gain")

    def _results(self, players: int) -> dict[int, Row]:
        """By entrant, strongest first."""
        rows = {row["entrant"]: row for row in self._rows("results", players)}
        return {entrant: rows[entrant] for entrant in self._rankings[players].order}

    def _summary(self) -> Table:
        document, columns = self._document, [self._results(players) for players in self._sizes]
        order = sorted(columns[0], key=lambda k: -sum(c[k]["win_share"] for c in columns))
        rows = [[self._names[k], *(percent(c[k], "win_share") for c in columns)] for k in order]
        rows.append(["(fair share)", *(f"{1 / players:.1%}" for players in self._sizes)])
        design = DESIGNS[document["design"]].format(first=self._names[0], last=self._names[-1])
        note = (
            f"{design}: {counted(document['deals'], 'deal')} of seed {document['seed']}, each "
            "from every seat. Brackets are 95% intervals."
        )
        headings = ["policy", *(f"{players} players" for players in self._sizes)]
        return Table("Win share", headings, rows, note)

    def _remarks(self) -> Iterator[str]:
        if (saved := self._document["most_deals"] - self._document["deals"]) > 0:
            yield f"Stopped early, once decided, which saved {counted(saved, 'deal')}."
        if any(row["truncated_games"] for row in self.results):
            yield "Some games reached the length limit, and count as draws."
        yield from self._cautions([(self._names[row["entrant"]], row) for row in self.results])

    def _details(self, players: int) -> Iterator[Table | Plot]:
        results, fair = self._results(players), 1 / players
        dots = [
            Dot(self._names[entrant], row["win_share"], row["win_share_ci"], reference=fair)
            for entrant, row in results.items()
        ]
        yield Plot("Win share", "the dashed line is a fair share", dots, 100, "%")
        gap = "The difference of two win shares, deal by deal."
        if self._rows("cross_play", players):
            yield self._cross_play(players)
            gap = "Head to head: the difference of a pair's two cells in the cross-play table."
            if self._rows("comparisons", players)[0]["field"]:  # as stored by release 0.2.0
                gap = "The difference against all the listed policies, these two included."
        yield self._rankings[players].table(gap)
        if self._rows("ratings", players):
            yield self._ratings(players)
        yield self._play(players)
        rows = [
            [self._names[entrant], *(percent(seat, "win_share") for seat in row["by_seat"])]
            for entrant, row in results.items()
        ]
        yield Table("Win share by seat", ["policy", *(f"seat {k}" for k in range(players))], rows)

    def _cross_play(self, players: int) -> Table:
        found = {(r["entrant"], r["other_entrant"]): r for r in self._rows("cross_play", players)}
        order = self._rankings[players].order
        rows, tints, fair = [], [], 1 / players
        for one in order:
            cells = [found.get((one, other)) for other in order]
            rows.append([self._names[one], *(percent(c, "win_share") if c else "" for c in cells)])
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

    def _play(self, players: int) -> Table:
        tallies = self._document["tallies"]
        times = {r["entrant"]: r["seconds_per_decision"] for r in self._rows("timing", players)}
        rows = [
            [
                self._names[entrant],
                plus_minus(row, "mean_points"),
                plus_minus(row, "margin", "+"),
                *(f"{row[name]:.1%}" for name in tallies),
                table.duration(times.get(entrant)),
            ]
            for entrant, row in self._results(players).items()
        ]
        headings = ["policy", "points a game", "margin"]
        headings += [one_line(name).replace("_", " ") for name in tallies]
        note = f"{'Fewest' if self._spec.point_value < 0 else 'Most'} points wins."
        if any(row.get("forfeits") for row in self._rows("results", players)):
            note += " A forfeited game counts its points so far, and its margin has the penalty."
        return Table("Points and speed", [*headings, "a decision"], rows, note)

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
        return Table("Rules", ["option", *(f"{size} players" for size in self._sizes)], rows, note)


def _check_rows(document: dict[str, Any]) -> None:
    """That the rows fit the run, and that each figure and interval is made of finite numbers."""
    sizes = [options["num_players"] for options in document["tables"]]
    if {row["players"] for row in document["results"]} != set(sizes):
        raise ValueError("its results are not those of its tables")
    if not set(sizes) <= set(find_spec(document["game"]).table_sizes):
        raise ValueError(f"its game has no tables of {brief(sizes)}")
    if any(len(row["by_seat"]) != row["players"] for row in document["results"]):
        raise ValueError("by_seat does not have one entry for each seat")
    for name in SECTIONS:
        for row in document[name]:
            named = row["entrant"], row.get("other_entrant", 0)
            if any(entrant not in range(len(document["entrants"])) for entrant in named):
                raise ValueError(f"{name} refers to an entrant that is not listed")
            for key in (key for key in row if key.endswith("_ci")):
                numbers = row[key.removesuffix("_ci")], *((0, 0) if row[key] is None else row[key])
                if len(numbers) != 3 or not all(abs(number) < 1e12 for number in numbers):
                    raise ValueError(f"{key} in {name} is not a figure's interval")


def _game_by_game(outcomes: Outcomes) -> Iterator[list[Any]]:
    """A header, and then a row for each game."""
    schedule, seats = outcomes.schedule, max(outcomes.schedule.table_sizes)
    measures = ["win_share", *outcomes.tallies, *["forfeited"] * schedule.forfeits]
    header = ["players", "match", "deal", "rotation", "deal_seed", "truncated"]
    yield header + [f"{name}_{k}" for name in ("policy", "points", *measures) for k in range(seats)]
    names = [table.as_text(one_line(entrant.name)) for entrant in schedule.entrants]
    for chunk in schedule.chunks():
        index, start, stop = chunk
        match, deals = schedule.matches[index], slice(start, stop)
        empty = [""] * (seats - match.players)
        seated = [[names[entrant] for entrant in row] + empty for row in match.seating]
        truncated, *figures = (
            (1 * outcomes.measure(name, index, deals)).tolist()
            for name in ("truncated", "mean_points", *measures)
        )
        for deal, seed in enumerate(schedule.deal_seeds(chunk).tolist()):
            for turn, policies in enumerate(seated):
                row = [match.players, index, start + deal, turn, seed, truncated[deal][turn]]
                yield row + policies + [x for values in figures for x in values[deal][turn] + empty]
