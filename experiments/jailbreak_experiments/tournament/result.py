"""What a run returns, and its versioned JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import brief, check_choice
from jailbreak_env.support.files import PathLike
from jailbreak_experiments import legacy
from jailbreak_experiments.reports.report import Page, Report
from jailbreak_experiments.tournament.display import Display
from jailbreak_experiments.tournament.exports import write_csv
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.schedule import Schedule
from jailbreak_experiments.tournament.summary import SECTIONS, Row, summarise


class ArenaResult(Report):
    """The figures of a run, from `arena` or `ArenaResult.load`. It prints its answer.

    Each section is a list of rows, as in the JSON. A figure's 95% interval is under its name with
    `_ci` added.
    """

    FORMAT, VERSION = "jailbreak-arena", 1

    def __init__(self, document: dict[str, Any], outcomes: Outcomes | None = None) -> None:
        leaders = [
            {"policy": document["entrants"][ranking.order[0]]["name"], "entrant": ranking.order[0]}
            | {"players": players, "certain": not ranking.rivals(), "rivals": ranking.rivals()}
            for players, ranking in Display(document).rankings.items()
        ]
        super().__init__(document | {"leaders": leaders})
        self._outcomes = outcomes

    @staticmethod
    def _checked(stored: dict[str, Any]) -> dict[str, Any]:
        _check_rows(stored)
        return legacy.arena_result(stored)

    @property
    def leaders(self) -> list[Row]:
        """For each table size: who leads, whether that is `certain`, and its unbeaten `rivals`."""
        return self._document["leaders"]

    @property
    def results(self) -> list[Row]:
        """For each policy, in the order given: win_share, mean_points, margin and by_seat."""
        return self._document["results"]

    @property
    def comparisons(self) -> list[Row]:
        """For each pair: win_share_gain, margin_gain and a verdict. The verdicts hold together."""
        return self._document["comparisons"]

    @property
    def cross_play(self) -> list[Row]:
        """For each policy among copies of each other one. Empty unless all pairings were played."""
        return self._document["cross_play"]

    @property
    def ratings(self) -> list[Row]:
        """For each policy and the anchor. Empty unless all pairings were played."""
        return self._document["ratings"]

    @property
    def timing(self) -> list[Row]:
        """Each policy's seconds_per_decision: the only figure that a repeated run changes."""
        return self._document["timing"]

    @property
    def warnings(self) -> list[str]:
        """Which networks played under rules that they never learned."""
        return self._document["warnings"]

    def matrix(self, figure: str = "win_share", players: int | None = None) -> np.ndarray:
        """The win_share or margin of one of the row's policy among copies of the column's.

        Both are in the order given. The diagonal is fair, and a pair that did not play is NaN.
        """
        check_choice("figure", figure, ("win_share", "margin"))
        sizes = [table["num_players"] for table in self._document["tables"]]
        players = sizes[0] if players is None and len(sizes) == 1 else players
        if players is None or players not in sizes:
            raise ValueError(f"players must be one of this run's {sizes}, not {brief(players)}")
        if self._document["design"] == "mixed" and players > 2:
            raise ValueError("a mixed table has no pairs, and so no matrix")
        rows = [row for row in self.results if row["players"] == players]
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
        write_csv(self._outcomes, path)

    def _page(self) -> Page:
        return Display(self._document).page()


def make_result(schedule: Schedule, outcomes: Outcomes, options: Mapping[str, Any]) -> ArenaResult:
    """`outcomes` may end before `schedule` does. `options` are the rule options that were given."""
    document = {
        "format": ArenaResult.FORMAT,
        "version": ArenaResult.VERSION,
        "command": _command_line(schedule, options),
        **outcomes.schedule.describe(),
        "most_deals": schedule.deals,
        "tallies": outcomes.tallies,
        "warnings": schedule.warnings(),
        **summarise(outcomes, looks=len(schedule.stages())),
    }
    return ArenaResult(document, outcomes)


def _command_line(schedule: Schedule, options: Mapping[str, Any]) -> str | None:
    listed, words = list(schedule.entrants[: schedule.listed]), []
    if schedule.design == "field":
        words += ["--against", listed.pop().source or ""]
    words += ["--mixed"] if schedule.design == "mixed" else []
    words += ["--game", schedule.spec.name] if schedule.spec.name != MAIN_GAME else []
    for name in options:
        words += ["--option", f"{name}={schedule.matches[0].options[name]}".lower()]
    return schedule.command("arena", listed, words)


def _check_rows(document: dict[str, Any]) -> None:
    """That the rows fit the run, and that each figure and interval is made of finite numbers."""
    sizes = [table["num_players"] for table in document["tables"]]
    if {row["players"] for row in document["results"]} != set(sizes):
        raise ValueError("its results are not those of its tables")
    if not set(sizes) <= set(find_spec(document["game"]).table_sizes):
        raise ValueError(f"its game has no tables of {brief(sizes)}")
    if any(len(row["by_seat"]) != row["players"] for row in document["results"]):
        raise ValueError("by_seat does not have one entry for each seat")
    for section in SECTIONS:
        for row in document[section]:
            named = row["entrant"], row.get("other_entrant", 0)
            if any(entrant not in range(len(document["entrants"])) for entrant in named):
                raise ValueError(f"{section} refers to an entrant that is not listed")
            for key in (key for key in row if key.endswith("_ci")):
                numbers = row[key.removesuffix("_ci")], *((0, 0) if row[key] is None else row[key])
                if len(numbers) != 3 or not all(abs(number) < 1e12 for number in numbers):
                    raise ValueError(f"{key} in {section} is not a figure's interval")
