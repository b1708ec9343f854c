"""The result of every game of a run."""

import collections
import copy
import dataclasses
import json
from collections.abc import Iterable, Sequence

import numpy as np

from jailbreak_env.engine.rewards import NOBODY, margins, win_shares
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.dealer import Scoresheet
from jailbreak_experiments.tournament.referee import Conduct
from jailbreak_experiments.tournament.schedule import Chunk, Schedule

BLOCK = 8192  # deals measured at a time, to keep the temporary arrays small


def blank_sheet(schedule: Schedule, match: int, deals: int) -> Scoresheet:
    """All that is kept of each game, at `[deal, game]` or `[deal, game, seat]`."""
    games = (deals, schedule.matches[match].games_a_deal)
    seats = (*games, schedule.matches[match].players)
    sheet = {"scores": np.zeros(seats, np.int16), "truncated": np.zeros(games, bool)}
    if schedule.forfeits:
        sheet["offenders"] = np.full(games, NOBODY, np.int8)
        sheet["paid"] = np.zeros(seats)  # the margin as an environment pays it, with the penalty
    if schedule.reward:
        sheet["reward"] = np.zeros(seats)
    for name in _tallies(schedule):
        sheet[name] = np.zeros(seats)
    return sheet


def _tallies(schedule: Schedule) -> list[str]:
    """The names of the game's own figures, such as escape_rate."""
    spec = schedule.spec
    return list(spec.tallies(spec.blank_state(schedule.matches[0].options)))


class Outcomes:
    """A scoresheet of `schedule.deals` deals for each match, in the order of the schedule."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self.tallies = _tallies(schedule)
        self.matches = [
            blank_sheet(schedule, match, schedule.deals) for match in range(len(schedule.matches))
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
        """A measure at `[deal, game, seat]`.

        `name` is that of an array of `blank_sheet`, or one that follows from those: win_share,
        margin, forfeited (by that seat), played_out (nobody forfeited), points (0 unless the game
        was played out), or reward_above_mean (of the game's seats).
        """
        games = {key: values[deals] for key, values in self.matches[match].items()}
        spec = self.schedule.spec
        scores = games["scores"]
        offenders = games.get("offenders", np.array(NOBODY))
        played_out = offenders[..., None] == NOBODY
        match name:
            case "win_share":
                return win_shares(spec, scores, games["truncated"], offenders)
            case "margin":
                return np.where(played_out, margins(spec, scores), games.get("paid", 0))
            case "forfeited":
                return offenders[..., None] == np.arange(scores.shape[-1])
            case "played_out":
                return np.broadcast_to(played_out, scores.shape)
            case "points":
                return scores * played_out
            case "reward_above_mean":
                return games["reward"] - games["reward"].mean(axis=-1, keepdims=True)
        return games[name]

    def conduct_of(self, entrant: int, matches: Iterable[int]) -> Conduct:
        total = Conduct()
        for match in matches:
            total.add(self._conduct[entrant, match])
        return total

    def faults_of(self, entrant: int, matches: Sequence[int]) -> Row:
        """For a row of figures: its own `counts`, and how many games it forfeited, and why."""
        conduct = self.conduct_of(entrant, matches)
        row: Row = {}
        if conduct.counts:
            row["counts"] = dict(conduct.counts)
        if self.schedule.forfeits:
            lost = (self._totals("forfeited", entrant, match).sum() for match in matches)
            row["forfeits"] = int(sum(lost))
            row["first_fault"] = conduct.first_fault or None
        return row

    def by_seat(self, name: str, entrant: int, matches: Sequence[int]) -> np.ndarray:
        """An entrant's mean at `[deal, seat]`, over the rotations of some matches of one size."""
        total = np.zeros(())
        for match in matches:
            copies = self.schedule.matches[match].lineup.count(entrant)
            total = total + self._totals(name, entrant, match) / copies
        return total / len(matches)

    def by_deal(self, name: str, entrant: int, matches: Sequence[int]) -> np.ndarray:
        """An entrant's mean per seat played, deal by deal. Only deals are independent."""
        games = self.schedule.matches[matches[0]].games_a_deal
        return self.by_seat(name, entrant, matches).sum(axis=1) / games

    def _totals(self, name: str, entrant: int, index: int) -> np.ndarray:
        """The sum of a measure over the entrant's games in one match, at `[deal, seat]`."""
        match = self.schedule.matches[index]
        deals = self.schedule.deals
        seated = match.seating == entrant
        totals = np.zeros((deals, match.players))
        for start in range(0, deals, BLOCK):
            stop = min(start + BLOCK, deals)
            own = seated[match.rotations(start, stop)] if match.one_rotation else seated
            values = self.measure(name, index, slice(start, stop))
            totals[start:stop] = (values * own).sum(axis=1, dtype=float)
        return totals
