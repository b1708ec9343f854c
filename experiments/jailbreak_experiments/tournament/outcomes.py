"""The result of every game of a run, and the arena's figures from them."""

import collections
import copy
import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.rewards import NOBODY, margins, win_shares
from jailbreak_experiments import intervals
from jailbreak_experiments.intervals import ERROR, Estimate, mean_of, share_of
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.dealer import Conduct, Scoresheet
from jailbreak_experiments.tournament.schedule import Chunk, Schedule, find_anchor

BLOCK = 8192  # deals measured at a time, to keep the temporary arrays small
SECTIONS = ("results", "comparisons", "cross_play", "ratings", "timing")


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

    def conduct_of(self, entrant: int, matches: Iterable[int]) -> Conduct:
        total = Conduct()
        for match in matches:
            total.add(self._conduct[entrant, match])
        return total

    def faults_of(self, entrant: int, matches: Sequence[int]) -> Row:
        """For a row of figures: its own `counts`, and how many games it forfeited, and why."""
        conduct = self.conduct_of(entrant, matches)
        row: Row = {"counts": dict(conduct.counts)} if conduct.counts else {}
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


def summarise(outcomes: Outcomes, looks: int) -> dict[str, list[Row]]:
    """Each section's rows, by table size and then in the order of the entrants.

    The run could have ended at any of so many `looks`, so an interval has to hold at all of them.
    """
    sizes = [_TableSize(outcomes, size, ERROR / looks) for size in outcomes.schedule.table_sizes]
    paired = sizes if outcomes.schedule.design == "pairings" else []
    return {
        "results": [row for size in sizes for row in size.results()],
        "comparisons": _compare(sizes),
        "cross_play": [row for size in paired for row in size.cross_play()],
        "ratings": [row for size in paired for row in size.ratings()],
        "timing": [row for size in sizes for row in size.timing()],
    }


def is_decided(outcomes: Outcomes) -> bool:
    """Whether every comparison has a verdict."""
    sizes = [_TableSize(outcomes, size, ERROR) for size in outcomes.schedule.table_sizes]
    return all(row["verdict"] != "undecided" for row in _compare(sizes))


def _compare(sizes: Sequence["_TableSize"]) -> list[Row]:
    rows, gains = zip(*(pair for size in sizes for pair in size.comparisons()), strict=True)
    return [
        row | gain.under("win_share_gain") | {"verdict": gain.verdict}
        for row, gain in zip(rows, intervals.together(gains), strict=True)
    ]


class _TableSize:
    """The matches with one number of players. `error` is for the intervals that give no verdict."""

    def __init__(self, outcomes: Outcomes, players: int, error: float) -> None:
        self.outcomes, self.schedule = outcomes, outcomes.schedule
        self.players, self.error = players, error
        self._by_deal: Callable[..., np.ndarray] = outcomes.by_deal
        if self.schedule.design != "pairings":  # there each is used once, and may be thousands
            self._by_deal = functools.cache(outcomes.by_deal)
        self.lineups = {
            index: match.lineup
            for index, match in enumerate(self.schedule.matches)
            if match.players == players
        }
        # The match in which the first entrant sits alone among copies of the second.
        self.alone = {lineup[:2]: index for index, lineup in self.lineups.items()}
        if players == 2:
            self.alone |= {pair[::-1]: index for pair, index in self.alone.items()}

    def results(self) -> Iterator[Row]:
        for entrant in range(self.schedule.listed):
            matches = self._seated(entrant)
            if self.schedule.design == "pairings":
                others = (k for k in range(self.schedule.listed) if k != entrant)
                matches = tuple(self.alone[entrant, other] for other in others)
            wins = self.outcomes.by_seat("win_share", entrant, matches)
            points = self.outcomes.by_seat("mean_points", entrant, matches)
            row = self._label(entrant)
            row |= self._share("win_share", wins.mean(axis=1), self._most(entrant, matches))
            row["fair_share"] = 1 / self.players
            row |= self._mean("mean_points", points.mean(axis=1))
            row |= self._mean("margin", self._by_deal("margin", entrant, matches))
            for name in self.outcomes.tallies:
                row |= self._share(name, self.outcomes.by_deal(name, entrant, matches))
            row["games"] = self.schedule.deals * self.players * len(matches)
            truncated = (self.outcomes.matches[match]["truncated"].sum() for match in matches)
            row["truncated_games"] = int(sum(truncated))
            row |= self.outcomes.faults_of(entrant, self._seated(entrant))
            row["by_seat"] = [
                {"seat": seat}
                | self._share("win_share", wins[:, seat])
                | self._mean("mean_points", points[:, seat])
                for seat in range(self.players)
            ]
            yield row

    def comparisons(self) -> Iterator[tuple[Row, Callable[[float], Estimate]]]:
        """One's figure minus the other's, deal by deal, where they meet or against the field.

        The gain in win share is left open, since its interval depends on the other verdicts.
        """
        design, count = self.schedule.design, self.schedule.listed
        field = [count - 1] if design == "field" else []
        count -= len(field)
        estimate = intervals.anytime_share_of if self.schedule.stop_early else share_of
        # Where the two meet, each of their margins already counts the other's points.
        weight = {"field": 1, "pairings": 1 / 2}.get(design, (self.players - 1) / self.players)
        for one, other in itertools.combinations(range(count), 2):
            ours, theirs = self._seated(one), self._seated(other)
            if design == "pairings":
                ours, theirs = (self.alone[one, other],), (self.alone[other, one],)
            wins, margins = (
                self._by_deal(name, one, ours) - self._by_deal(name, other, theirs)
                for name in ("win_share", "margin")
            )
            bounds = -self._most(other, theirs), self._most(one, ours)
            row = self._label(one, other) | {"field": field}
            row |= self._mean("margin_gain", margins * weight)
            yield row, functools.partial(estimate, wins, *bounds)

    def cross_play(self) -> Iterator[Row]:
        for (one, other), match in sorted(self.alone.items()):
            wins, margins = (self._by_deal(name, one, [match]) for name in ("win_share", "margin"))
            row = self._label(one, other)
            yield row | self._share("win_share", wins) | self._mean("margin", margins)

    def ratings(self) -> Iterator[Row]:
        anchor: Any = find_anchor(self.schedule.spec, self.schedule.entrants)  # it always joins
        pairings = [
            (one, other, self._by_deal("win_share", one, [match]))
            for match, (one, other, *_) in self.lineups.items()
        ]
        ratings = intervals.rate(pairings, self.players, anchor, self.error)
        for entrant, rating in enumerate(ratings):
            yield {**self._label(entrant), **rating.under("rating"), "anchor": entrant == anchor}

    def timing(self) -> Iterator[Row]:
        for entrant in range(self.schedule.listed):
            conduct = self.outcomes.conduct_of(entrant, self._seated(entrant))
            each = conduct.seconds / conduct.decisions if conduct.decisions else None
            yield {**self._label(entrant), "seconds_per_decision": each}

    def _seated(self, entrant: int) -> tuple[int, ...]:
        return tuple(match for match, lineup in self.lineups.items() if entrant in lineup)

    def _share(self, name: str, values: np.ndarray, highest: float = 1) -> Row:
        return share_of(values, 0, highest, self.error).under(name)

    def _mean(self, name: str, values: np.ndarray) -> Row:
        return mean_of(values, self.error).under(name)

    def _most(self, entrant: int, matches: Sequence[int]) -> float:
        """The highest win share per seat that is possible: copies have to divide one win."""
        return float(np.mean([1 / self.lineups[match].count(entrant) for match in matches]))

    def _label(self, entrant: int, other: int | None = None) -> Row:
        row = {"policy": self.schedule.entrants[entrant].name, "entrant": entrant}
        if other is not None:
            row |= {"other_policy": self.schedule.entrants[other].name, "other_entrant": other}
        return {**row, "players": self.players}
