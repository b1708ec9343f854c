"""What the arena returns: its figures, and the files that it saves."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jailbreak_env.engine.spec import find_spec
from jailbreak_env.support.errors import brief, check_choice
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import write_output
from jailbreak_experiments import legacy
from jailbreak_experiments.reports import table
from jailbreak_experiments.reports.report import Page, Report, section
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.page import ArenaPage
from jailbreak_experiments.tournament.schedule import Schedule
from jailbreak_experiments.tournament.summary import SECTIONS

LARGEST_FIGURE = 1e12  # in a stored result


class ArenaResult(Report):
    """The figures of a run, from `arena` or `ArenaResult.load`. It prints its answer.

    Each section is a list of rows, as in the JSON. A row is a dictionary with `policy` (the name),
    `entrant` (its place in the order given) and `players`. A figure's 95% interval is under the
    figure's name with `_ci` added, as `[low, high]`.

    Args:
        document: the content of its JSON.
        outcomes: the result of every game, which only `save_csv` needs.

    Attributes:
        results: for each table size and policy, in the order given: win_share, fair_share,
            mean_points, margin, games, by_seat, and reward if the run had one. Groups follow the
            single policies, each with such a row for each of its `runs`. `against` comes last.
        comparisons: for each pair: win_share_gain and margin_gain over `other_policy`, and a
            verdict of "better", "worse" or "undecided". All verdicts hold together at 95%. If the
            run had a reward, they go by reward_gain.
        leaders: for each table size: the policy with the highest figure, the `rivals` that it is
            not "better" than, and `certain` if there is none. Empty if only one was measured.
        cross_play: for each policy among copies of each other one, if all pairs met.
        ratings: for each policy and the anchor, if all pairs of three or more met.
        timing: each policy's seconds_per_decision: the only figure that a repeated run changes.
        warnings: sentences on what the figures cannot be taken to mean.
    """

    FORMAT = "jailbreak-arena"
    VERSION = 2

    leaders: list[Row] = section("leaders")
    cross_play: list[Row] = section("cross_play")
    ratings: list[Row] = section("ratings")
    timing: list[Row] = section("timing")

    def __init__(self, document: Row, outcomes: Outcomes | None = None) -> None:
        self._layout = ArenaPage(document)
        self._outcomes = outcomes
        super().__init__(document | {"leaders": self._layout.leaders()})

    @staticmethod
    def _checked(stored: Row) -> Row:
        _check_rows(stored)
        return legacy.arena_result(stored)

    def _page(self) -> Page:
        return self._layout.page()

    def matrix(self, figure: str = "win_share", players: int | None = None) -> np.ndarray:
        """A figure of one seat of each policy among copies of each other one.

        Args:
            figure: "win_share", "margin", or "reward" if the run had one.
            players: the table size, if the run had several.

        Returns:
            An array at `[policy, opponent]`, both in the order given. The diagonal is what equals
            get, or NaN for a reward. A pair that did not play is NaN too.
        """
        check_choice("figure", figure, ("win_share", "margin", "reward"))
        if figure == "reward" and not self._document["reward"]:
            raise ValueError("this run was given no reward")
        sizes = self._layout.sizes
        if players is None and len(sizes) == 1:
            players = sizes[0]
        if players is None or players not in sizes:
            raise ValueError(f"players must be one of this run's {sizes}, not {brief(players)}")
        if self._document["design"] == "mixed" and players > 2:
            raise ValueError("a mixed table has no pairs, and so no matrix")
        rows = [row for row in self.results if row["players"] == players]
        count = len(rows)
        fair = {"win_share": 1 / players, "margin": 0, "reward": np.nan}[figure]
        cells = np.where(np.eye(count), fair, np.nan)
        among_the_last = [row | {"other_entrant": count - 1} for row in rows[:-1]]
        for row in self.cross_play or among_the_last:
            pair = row["entrant"], row["other_entrant"]
            if row["players"] == players and max(pair) < count:  # an unlisted anchor is left out
                cells[pair] = row[figure]
        if players == 2:  # what one gains the other loses
            cells = np.where(np.isnan(cells), 2 * fair - cells.T, cells)
        return cells

    def save_latex(self, path: PathLike) -> None:
        """Save the table of the answer as a `tabular` to `\\input`. It needs no package.

        Args:
            path: the file to write.
        """
        summary = self._layout.summary(with_runs=False)
        captioned = dataclasses.replace(summary, note=f"{summary.title}. {summary.note}")
        write_output(path, f"{captioned.latex()}\n")

    def save_plot(self, path: PathLike) -> None:
        """Save that table as a plot of means and intervals, with a dot for each run of a group.

        Args:
            path: the file to write. Its ending chooses SVG, or with matplotlib PDF or PNG.
        """
        self._layout.plot(self._layout.sizes).save(path)

    def save_csv(self, path: PathLike) -> None:
        """Save a row for each game, with its deal's seed and each seat's policy, points and win.

        Args:
            path: the file to write.

        Raises:
            ValueError: the result was loaded from JSON, which holds no single games.
        """
        if self._outcomes is None:
            raise ValueError("a result's JSON holds no single games: repeat the run to get a CSV")
        table.write_csv(path, _game_by_game(self._outcomes))


def _check_rows(document: Row) -> None:
    """That the rows fit the run, and that each figure and interval is made of finite numbers."""
    sizes = [options["num_players"] for options in document["tables"]]
    if {row["players"] for row in document["results"]} != set(sizes):
        raise ValueError("its results are not those of its tables")
    if not set(sizes) <= set(find_spec(document["game"]).table_sizes):
        raise ValueError(f"its game has no tables of {brief(sizes)}")
    if any(len(row["by_seat"]) != row["players"] for row in document["results"]):
        raise ValueError("by_seat does not have one entry for each seat")
    entrants = range(len(document["entrants"]))
    for name in SECTIONS:
        for row in document[name]:
            if row["entrant"] not in entrants or row.get("other_entrant", 0) not in entrants:
                raise ValueError(f"{name} refers to an entrant that is not listed")
            for key, interval in row.items():
                if key.endswith("_ci") and interval is not None:
                    numbers = [row[key.removesuffix("_ci")], *interval]
                    if len(numbers) != 3 or not max(map(abs, numbers)) < LARGEST_FIGURE:
                        raise ValueError(f"{key} in {name} is not a figure's interval")


def _entrant_names(schedule: Schedule) -> Iterator[str]:
    """As the answer's table has them. A group's runs go by their own names."""
    subjects = schedule.subjects()
    names = table.told_apart(subject.name for subject in subjects)
    for subject, name in zip(subjects, names, strict=True):
        if subject.is_group:
            yield from (table.one_line(schedule.entrants[run].name) for run in subject.entrants)
        else:
            yield name


def _game_by_game(outcomes: Outcomes) -> Iterator[list[object]]:
    """A header, and then a row for each game."""
    schedule = outcomes.schedule
    seats = max(schedule.table_sizes)
    measures = ["win_share", *outcomes.tallies]
    if schedule.forfeits:
        measures.append("forfeited")
    if schedule.reward:
        measures.append("reward")
    header: list[object] = ["players", "match", "deal", "rotation", "deal_seed", "truncated"]
    header += [f"{name}_{k}" for name in ("policy", "points", *measures) for k in range(seats)]
    yield header

    names = [table.as_text(name) for name in _entrant_names(schedule)]
    for chunk in schedule.chunks():
        match = schedule.matches[chunk.match]
        deals = slice(chunk.start, chunk.stop)
        empty = [""] * (seats - match.players)
        seated = [[names[entrant] for entrant in row] + empty for row in match.seating]
        truncated, *figures = (
            (1 * outcomes.measure(name, chunk.match, deals)).tolist()  # flags become 0 and 1
            for name in ("truncated", "scores", *measures)
        )
        for deal, seed in enumerate(schedule.deal_seeds(chunk).tolist()):
            for rotation, policies in enumerate(seated):
                row = [match.players, chunk.match, chunk.start + deal, rotation, seed]
                row.append(truncated[deal][rotation])
                row += policies
                for values in figures:
                    row += values[deal][rotation] + empty
                yield row
