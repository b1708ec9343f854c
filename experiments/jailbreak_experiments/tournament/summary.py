"""The arena's figures: from the result of every game to rows of means, intervals and verdicts."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jailbreak_experiments import intervals
from jailbreak_experiments.intervals import ERROR, Estimate, mean_of, share_of
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.schedule import ALL_PAIRS, find_anchor

SECTIONS = ("results", "comparisons", "cross_play", "ratings", "timing")

Matches = tuple[int, ...]  # by their places in the schedule


def summarise(outcomes: Outcomes, looks: int) -> dict[str, list[Row]]:
    """Each section's rows, by table size and then in the order of the entrants.

    The run could have ended at any of so many `looks`, so an interval has to hold at all of them.
    """
    design = outcomes.schedule.design
    sections: dict[str, list[Row]] = {name: [] for name in SECTIONS}
    for size in _judged_sizes(outcomes, ERROR / looks):
        sections["results"] += size.results()
        sections["comparisons"] += size.comparisons()
        if design in ALL_PAIRS:
            sections["cross_play"] += size.cross_play()
        if design == "pairings":
            sections["ratings"] += size.ratings()
        sections["timing"] += size.timing()
    return sections


def is_decided(outcomes: Outcomes) -> bool:
    """Whether every pair has a verdict."""
    sizes = _judged_sizes(outcomes, ERROR)
    return all(gain.verdict != "undecided" for size in sizes for gain in size.gains.values())


def _judged_sizes(outcomes: Outcomes, error: float) -> list["_TableSize"]:
    """Each table size with its `gains`, whose verdicts hold together over all the sizes."""
    sizes = [_TableSize(outcomes, players, error) for players in outcomes.schedule.table_sizes]
    pairs = [(size, pair) for size in sizes for pair in size.pairs()]
    gains = intervals.together([size.gain(pair) for size, pair in pairs])
    for (size, pair), gain in zip(pairs, gains, strict=True):
        size.gains[pair] = gain
    return sizes


class _Side(NamedTuple):
    """A policy in some of its matches."""

    entrant: int
    matches: Matches


_Pair = tuple[_Side, _Side]


class _TableSize:
    """The matches with one number of players. `error` is for the intervals that give no verdict."""

    def __init__(self, outcomes: Outcomes, players: int, error: float) -> None:
        self.outcomes = outcomes
        self.schedule = outcomes.schedule
        self.players = players
        self.error = error
        self.gains: dict[_Pair, Estimate] = {}
        self.lineups = {
            index: match.lineup
            for index, match in enumerate(self.schedule.matches)
            if match.players == players
        }
        # The match in which the first entrant sits alone among copies of the second.
        self.alone = {lineup[:2]: index for index, lineup in self.lineups.items()}
        if players == 2:
            self.alone |= {pair[::-1]: index for pair, index in self.alone.items()}
        self._by_deal: Callable[..., np.ndarray] = outcomes.by_deal
        if self.schedule.design != "pairings":  # there each is used once, and may be thousands
            self._by_deal = functools.cache(outcomes.by_deal)

    def pairs(self) -> Iterator[_Pair]:
        """Who is compared with whom, and by which games."""
        entrants = range(self.schedule.listed)
        if self.schedule.design in ALL_PAIRS:
            for one, other in itertools.combinations(entrants, 2):
                yield self._among(one, other), self._among(other, one)
            return
        # One policy alone is held against its opponent only to tell when to stop.
        stops_on_opponent = self.schedule.stop_early and len(entrants) == 2
        if self.schedule.design == "field" and not stops_on_opponent:
            entrants = entrants[:-1]
        yield from itertools.combinations(map(self._whole, entrants), 2)

    def gain(self, pair: _Pair) -> Callable[[float], Estimate]:
        """The first's lead, at an error that is left open: it depends on the other verdicts."""
        one, other = pair
        leads = self._by_deal("win_share", *one) - self._by_deal("win_share", *other)
        estimate = intervals.anytime_share_of if self.schedule.stop_early else share_of
        return functools.partial(estimate, leads, -self._most(other), self._most(one))

    def results(self) -> Iterator[Row]:
        for entrant in range(self.schedule.listed):
            side = self._whole(entrant)
            wins = self.outcomes.by_seat("win_share", *side)
            points = self.outcomes.by_seat("points", *side)
            played_out = self.outcomes.by_seat("played_out", *side)
            truncated = (self.outcomes.matches[match]["truncated"].sum() for match in side.matches)
            row = self._label(entrant)
            row |= self._win_share(side)
            row["fair_share"] = 1 / self.players
            row |= self._mean_points(points.mean(axis=1), played_out.mean(axis=1))
            row |= self._mean("margin", self._by_deal("margin", *side))
            for name in self.outcomes.tallies:
                row |= self._share(name, self.outcomes.by_deal(name, *side))
            row["games"] = self.schedule.deals * self.players * len(side.matches)
            row["truncated_games"] = int(sum(truncated))
            row |= self.outcomes.faults_of(entrant, self._seated(entrant))
            row["by_seat"] = [
                {"seat": seat}
                | self._share("win_share", wins[:, seat])
                | self._mean_points(points[:, seat], played_out[:, seat])
                for seat in range(self.players)
            ]
            yield row

    def comparisons(self) -> Iterator[Row]:
        """One's figure minus the other's, deal by deal, where they meet or against the field."""
        design = self.schedule.design
        field = [self.schedule.listed - 1] if design == "field" else []
        # Where the two meet, each of their margins already counts the other's points.
        weight = {"field": 1, "mixed": (self.players - 1) / self.players}.get(design, 1 / 2)
        for (one, other), gain in self.gains.items():
            if other.entrant in field:
                continue
            margins = self._by_deal("margin", *one) - self._by_deal("margin", *other)
            row = self._label(one.entrant, other.entrant)
            row["field"] = field
            row |= self._mean("margin_gain", margins * weight)
            row |= gain.under("win_share_gain")
            row["verdict"] = gain.verdict
            yield row

    def cross_play(self) -> Iterator[Row]:
        for one, other in sorted(self.alone):
            side = self._among(one, other)
            row = self._label(one, other)
            row |= self._win_share(side)
            row |= self._mean("margin", self._by_deal("margin", *side))
            yield row

    def ratings(self) -> Iterator[Row]:
        anchor = find_anchor(self.schedule.spec, self.schedule.entrants)
        assert anchor is not None  # the arena seats one if none was listed
        pairings = [
            (one, other, self._by_deal("win_share", one, [match]))
            for match, (one, other, *_) in self.lineups.items()
        ]
        ratings = intervals.rate(pairings, self.players, anchor, self.error)
        for entrant, rating in enumerate(ratings):
            yield self._label(entrant) | rating.under("rating") | {"anchor": entrant == anchor}

    def timing(self) -> Iterator[Row]:
        for entrant in range(self.schedule.listed):
            conduct = self.outcomes.conduct_of(entrant, self._seated(entrant))
            each = conduct.seconds / conduct.decisions if conduct.decisions else None
            yield self._label(entrant) | {"seconds_per_decision": each}

    def _seated(self, entrant: int) -> Matches:
        return tuple(match for match, lineup in self.lineups.items() if entrant in lineup)

    def _among(self, one: int, other: int) -> _Side:
        return _Side(one, (self.alone[one, other],))

    def _whole(self, entrant: int) -> _Side:
        """The games behind its row of results. If all pairs meet, those in which it sat alone."""
        if self.schedule.design not in ALL_PAIRS:
            return _Side(entrant, self._seated(entrant))
        others = (other for other in range(self.schedule.listed) if other != entrant)
        return _Side(entrant, tuple(self.alone[entrant, other] for other in others))

    def _win_share(self, side: _Side) -> Row:
        shares = self._by_deal("win_share", *side)
        if side in self._implied_intervals:
            return Estimate(float(shares.mean()), self._implied_intervals[side]).under("win_share")
        return self._share("win_share", shares, self._most(side))

    @functools.cached_property
    def _implied_intervals(self) -> dict[_Side, list[float]]:
        """Where two policies fill one table, a win share is their gain on another scale.

        One quantity has one interval, so such a share takes that of the verdict.
        """
        implied = {}
        copies = self.players - 1
        for (one, other), gain in self.gains.items():
            if gain.interval and one.matches == other.matches and self._most(other) == 1 / copies:
                low, high = gain.interval
                implied[one] = [(1 + copies * end) / self.players for end in (low, high)]
                implied[other] = [(1 - end) / self.players for end in (high, low)]
        return implied

    def _mean_points(self, points: np.ndarray, played_out: np.ndarray) -> Row:
        """Of the games that were played out: one that ends early has had no time to cost points."""
        if not played_out.any():
            return {"mean_points": None, "mean_points_ci": None}
        return self._mean("mean_points", intervals.ratio_terms(points, played_out))

    def _share(self, name: str, values: np.ndarray, highest: float = 1) -> Row:
        return share_of(values, 0, highest, self.error).under(name)

    def _mean(self, name: str, values: np.ndarray) -> Row:
        return mean_of(values, self.error).under(name)

    def _most(self, side: _Side) -> float:
        """The highest win share per seat that is possible: copies have to divide one win."""
        copies = [self.lineups[match].count(side.entrant) for match in side.matches]
        return float(np.mean(np.reciprocal(copies, dtype=float)))

    def _label(self, entrant: int, other: int | None = None) -> Row:
        row: Row = {"policy": self.schedule.entrants[entrant].name, "entrant": entrant}
        if other is not None:
            row["other_policy"] = self.schedule.entrants[other].name
            row["other_entrant"] = other
        row["players"] = self.players
        return row
