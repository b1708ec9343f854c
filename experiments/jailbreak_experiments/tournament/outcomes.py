"""The result of every game of a run, and each entrant's figures deal by deal."""

import collections
import copy
import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.rewards import NOBODY, margins, win_shares
from jailbreak_experiments.tournament.schedule import Chunk, Schedule

BLOCK = 8192  # deals measured at a time, to keep the temporary arrays small

# What a chunk yields: the arrays of `blank_sheet`, and
#   conduct           as JSON, a `Conduct` for each entrant of the match
#   checksum          of all moves, if a resumed run has to compare them
#   logged, lengths   every game's moves end to end, if the schedule keeps them
Scoresheet = dict[str, np.ndarray]


@dataclasses.dataclass
class Conduct:
    """What is known of an entrant's play beside its scores."""

    seconds: float = 0
    decisions: float = 0  # those that were timed
    first_fault: str = ""
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def add(self, more: "Conduct") -> None:
        self.seconds += more.seconds
        self.decisions += more.decisions
        self.first_fault = self.first_fault or more.first_fault
        self.counts.update(more.counts)


def blank_sheet(schedule: Schedule, match: int, deals: int) -> Scoresheet:
    """All that is kept of each game, at `[deal, game]` or `[deal, game, seat]`."""
    shape = (deals, schedule.matches[match].games_a_deal, schedule.matches[match].players)
    sheet = {"scores": np.zeros(shape, np.int16), "truncated": np.zeros(shape[:2], bool)}
    if schedule.forfeits:  # who forfeited, and each seat's margin as an environment would pay it
        sheet |= {"offenders": np.full(shape[:2], NOBODY, np.int8), "paid": np.zeros(shape)}
    return sheet | {name: np.zeros(shape) for name in _tallies(schedule)}


def _tallies(schedule: Schedule) -> list[str]:
    return list(schedule.spec.tallies(schedule.spec.blank_state(schedule.matches[0].options)))


class Outcomes:
    """`schedule.deals` says how many deals count. Matches go by their place in the schedule."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.tallies = schedule, _tallies(schedule)
        self.matches = [
            blank_sheet(schedule, k, schedule.deals) for k in range(len(schedule.matches))
        ]
        self._conduct: dict[tuple[int, int], Conduct] = collections.defaultdict(Conduct)

    def add(self, chunk: Chunk, sheet: Scoresheet) -> None:
        for name, values in self.matches[chunk.match].items():
            values[chunk.start : chunk.stop] = sheet[name]
        entrants = self.schedule.matches[chunk.match].entrants
        for entrant, noted in zip(entrants, json.loads(str(sheet["conduct"])), strict=True):
            self._conduct[entrant, chunk.match].add(Conduct(**noted))

    def first(self, deals: int) -> "Outcomes":
        """As if the run had been of its first deals only."""
        part = copy.copy(self)
        part.schedule = dataclasses.replace(self.schedule, deals=deals)
        part.matches = [{name: kept[name][:deals] for name in kept} for kept in self.matches]
        return part

    def measure(self, name: str, match: int, deals: slice = slice(None)) -> np.ndarray:
        """A measure at `[deal, game, seat]`: win_share, mean_points, margin, and so on."""
        games = {key: values[deals] for key, values in self.matches[match].items()}
        spec, scores = self.schedule.spec, games["scores"]
        offenders = games.get("offenders", np.array(NOBODY))
        if name == "win_share":
            return win_shares(spec, scores, games["truncated"], offenders)
        if name == "margin":
            return np.where(
                offenders[..., None] == NOBODY, margins(spec, scores), games.get("paid", 0)
            )
        if name == "forfeited":
            return offenders[..., None] == np.arange(scores.shape[-1])
        return scores if name == "mean_points" else games[name]

    def count_truncated(self, matches: Iterable[int]) -> int:
        return sum(int(self.matches[match]["truncated"].sum()) for match in matches)

    def conduct_of(self, entrant: int, matches: Iterable[int]) -> Conduct:
        total = Conduct()
        for match in matches:
            total.add(self._conduct[entrant, match])
        return total

    def faults_of(self, entrant: int, matches: Sequence[int]) -> dict[str, Any]:
        """For a row of figures: its own `counts`, and how many games it forfeited, and why."""
        conduct = self.conduct_of(entrant, matches)
        row: dict[str, Any] = {"counts": dict(conduct.counts)} if conduct.counts else {}
        if self.schedule.forfeits:
            lost = sum(int(self._totals("forfeited", entrant, match).sum()) for match in matches)
            row |= {"forfeits": lost, "first_fault": conduct.first_fault or None}
        return row

    def by_seat(self, name: str, entrant: int, matches: Sequence[int]) -> np.ndarray:
        """An entrant's mean at `[deal, seat]`, over the rotations of some matches of one size."""
        lineups = {match: self.schedule.matches[match].lineup for match in matches}
        means = (self._totals(name, entrant, k) / lineups[k].count(entrant) for k in matches)
        return sum(means, np.zeros(())) / len(matches)

    def by_deal(self, name: str, entrant: int, matches: Sequence[int]) -> np.ndarray:
        """An entrant's mean per seat played, deal by deal. Only deals are independent."""
        games = self.schedule.matches[matches[0]].games_a_deal
        return self.by_seat(name, entrant, matches).sum(axis=1) / games

    def _totals(self, name: str, entrant: int, match: int) -> np.ndarray:
        """The sum of a measure over the entrant's games, at `[deal, seat]`."""
        table, deals = self.schedule.matches[match], self.schedule.deals
        totals, seated = np.zeros((deals, table.players)), table.seating == entrant
        for start in range(0, deals, BLOCK):
            stop = min(start + BLOCK, deals)
            own = seated[table.rotations(start, stop)] if table.once else seated
            values = self.measure(name, match, slice(start, stop))
            totals[start:stop] = (values * own).sum(axis=1, dtype=float)
        return totals
