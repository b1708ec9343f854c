"""The arena's figures: from the result of every game to rows of means, intervals and verdicts."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jailbreak_experiments import intervals
from jailbreak_experiments.intervals import ERROR, Estimate
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.referee import Conduct
from jailbreak_experiments.tournament.schedule import ALL_PAIRS, find_anchor

SECTIONS = ("results", "comparisons", "cross_play", "ratings", "timing")

Matches = tuple[int, ...]  # by their places in the schedule


def summarise(outcomes: Outcomes, looks: int) -> dict[str, list[Row]]:
    """Each section's rows, by table size and then in the order of the entrants.

    `looks` is the number of points at which the run could have stopped: 1, unless it may stop
    early. An interval has to hold at all of them, so they share the chance of error.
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


def _judged_sizes(outcomes: Outcomes, error: float) -> list["_SizeSummary"]:
    """Each table size with its `gains`, whose verdicts hold together over all the sizes."""
    sizes = [_SizeSummary(outcomes, players, error) for players in outcomes.schedule.table_sizes]
    pairs = [(size, pair) for size in sizes for pair in size.pairs()]
    gains = intervals.holm([size.gain(size.judged_by, *pair) for size, pair in pairs])
    for (size, pair), gain in zip(pairs, gains, strict=True):
        size.gains[pair] = gain
    return sizes


class _Run(NamedTuple):
    """An entrant in some of its matches: a single policy, or one training run of a group."""

    entrant: int
    matches: Matches


class _Side(NamedTuple):
    """What a figure is about: a policy, or the runs of a group."""

    subject: int  # its place among the schedule's subjects
    runs: tuple[_Run, ...]


class _SizeSummary:
    """The figures of one table size. `error` is for the intervals that give no verdict."""

    def __init__(self, outcomes: Outcomes, players: int, error: float) -> None:
        self.outcomes = outcomes
        self.schedule = outcomes.schedule
        self.subjects = self.schedule.subjects()
        # How many of them get a row of results: all but an anchor that the arena added.
        self.num_rows = sum(each.entrants[0] < self.schedule.num_measured for each in self.subjects)
        self.players = players
        self.error = error
        self.judged_by = "reward" if self.schedule.reward else "win_share"
        self.gains: dict[tuple[_Side, _Side], Estimate] = {}  # in that figure
        self.lineups = {
            index: match.lineup
            for index, match in enumerate(self.schedule.matches)
            if match.players == players
        }
        # The match in which the first entrant sits alone among copies of the second.
        self.alone = {lineup[:2]: index for index, lineup in self.lineups.items()}
        if players == 2:
            self.alone |= {pair[::-1]: index for pair, index in self.alone.items()}
        self._run_by_deal: Callable[..., np.ndarray] = outcomes.by_deal
        if self.schedule.design != "pairings":  # pairings use each array once, and have thousands
            self._run_by_deal = functools.cache(outcomes.by_deal)

    def pairs(self) -> Iterator[tuple[_Side, _Side]]:
        """Who is compared with whom, and by which games."""
        subjects = range(self.num_rows)
        if self.schedule.design in ALL_PAIRS:
            for one, other in itertools.combinations(subjects, 2):
                yield self._among(one, other), self._among(other, one)
            return
        # One policy alone is held against its opponent only to tell when to stop.
        stops_on_opponent = self.schedule.stop_early and len(subjects) == 2
        if self.schedule.design == "field" and not stops_on_opponent:
            subjects = subjects[:-1]
        yield from itertools.combinations(map(self._overall, subjects), 2)

    def gain(self, name: str, one: _Side, other: _Side) -> Callable[[float], Estimate]:
        """The first's lead, as a function of the chance of error, which Holm's method chooses."""
        if name == "reward" and self.schedule.design in ALL_PAIRS:
            # Seats may share a reward, and the worse policy would get the credit for its table.
            name = "reward_above_mean"
        ours = self._sample(name, one)
        theirs = self._sample(name, other)
        if name != "win_share":
            return functools.partial(intervals.figure_of, ours, theirs)
        if self.subjects[one.subject].is_group or self.subjects[other.subject].is_group:
            return functools.partial(intervals.score_of, ours, theirs)
        estimate = intervals.anytime_share_of if self.schedule.stop_early else intervals.share_of
        lowest = -self._highest_share(other)
        highest = self._highest_share(one)
        return functools.partial(estimate, ours - theirs, lowest, highest)

    def results(self) -> Iterator[Row]:
        for subject in range(self.num_rows):
            side = self._overall(subject)
            row = self._label(subject) | self._figures(side)
            if self.subjects[subject].is_group:
                row["runs"] = [
                    {"policy": self.schedule.entrants[run.entrant].name}
                    | self._figures(_Side(subject, (run,)))
                    | self._faults(run)
                    for run in side.runs
                ]
            else:
                row |= self._faults(side.runs[0])
            yield row

    def comparisons(self) -> Iterator[Row]:
        """One's figure minus the other's, deal by deal, where they meet or against the field."""
        design = self.schedule.design
        field = [self.num_rows - 1] if design == "field" else []
        # Where the two meet, each margin already counts the other's points. The weight keeps their
        # difference from counting those twice.
        if design == "field":
            weight = 1.0
        elif design == "mixed":
            weight = (self.players - 1) / self.players
        else:
            weight = 1 / 2
        for (one, other), gain in self.gains.items():
            if other.subject in field:
                continue
            ours = weight * self._sample("margin", one)
            theirs = weight * self._sample("margin", other)
            row = self._label(one.subject, other.subject)
            row["field"] = field
            row |= intervals.figure_of(ours, theirs, self.error).under("margin_gain")
            if self.judged_by != "win_share":
                row |= self.gain("win_share", one, other)(self.error).under("win_share_gain")
            row |= gain.under(f"{self.judged_by}_gain")
            row["verdict"] = gain.verdict
            yield row

    def cross_play(self) -> Iterator[Row]:
        for one, other in sorted(self.alone):
            side = self._among(one, other)
            yield self._label(one, other) | self._win_share(side) | self._means(side)

    def ratings(self) -> Iterator[Row]:
        anchor = find_anchor(self.schedule.spec, self.schedule.entrants)
        assert anchor is not None  # the arena seats one if none was given
        pairings = [
            (one, other, self.outcomes.by_deal("win_share", one, [match]))
            for match, (one, other, *_) in self.lineups.items()
        ]
        ratings = intervals.rate(pairings, self.players, anchor, self.error)
        for entrant, rating in enumerate(ratings):
            yield self._label(entrant) | rating.under("rating") | {"anchor": entrant == anchor}

    def timing(self) -> Iterator[Row]:
        for subject in range(self.num_rows):
            conduct = Conduct()
            for entrant in self.subjects[subject].entrants:
                conduct.add(self.outcomes.conduct_of(entrant, self._seated(entrant)))
            each = conduct.seconds / conduct.decisions if conduct.decisions else None
            yield self._label(subject) | {"seconds_per_decision": each}

    # Which games a figure is about.

    def _seated(self, entrant: int) -> Matches:
        return tuple(match for match, lineup in self.lineups.items() if entrant in lineup)

    def _among(self, one: int, *others: int) -> _Side:
        """The games in which `one` sat alone among each of `others`. None of these is a group."""
        return _Side(one, (_Run(one, tuple(self.alone[one, other] for other in others)),))

    def _overall(self, subject: int) -> _Side:
        """The games behind its row of results. If all pairs meet, those in which it sat alone."""
        if self.schedule.design in ALL_PAIRS:
            others = (other for other in range(self.num_rows) if other != subject)
            return self._among(subject, *others)
        entrants = self.subjects[subject].entrants
        return _Side(subject, tuple(_Run(entrant, self._seated(entrant)) for entrant in entrants))

    def _by_seat(self, name: str, side: _Side) -> np.ndarray:
        """A measure at `[run, deal, seat]`."""
        return np.stack([self.outcomes.by_seat(name, *run) for run in side.runs])

    def _by_deal(self, name: str, side: _Side) -> np.ndarray:
        """A measure at `[run, deal]`."""
        return np.stack([self._run_by_deal(name, *run) for run in side.runs])

    def _sample(self, name: str, side: _Side) -> np.ndarray:
        """A measure as a comparison takes it: at `[deal]`, or for a group at `[run, deal]`."""
        values = self._by_deal(name, side)
        return values if self.subjects[side.subject].is_group else values[0]

    # The figures of a row.

    def _label(self, subject: int, other: int | None = None) -> Row:
        row: Row = {"policy": self.subjects[subject].name, "entrant": subject}
        if other is not None:
            row["other_policy"] = self.subjects[other].name
            row["other_entrant"] = other
        row["players"] = self.players
        return row

    def _figures(self, side: _Side) -> Row:
        wins = self._by_seat("win_share", side)
        points = self._by_seat("points", side)
        played_out = np.broadcast_to(1.0, points.shape)
        if self.schedule.forfeits:
            played_out = self._by_seat("played_out", side)
        matches = [self.outcomes.matches[match] for run in side.runs for match in run.matches]
        row = self._win_share(side)
        row["fair_share"] = 1 / self.players
        row |= self._mean_points(points.mean(axis=2), played_out.mean(axis=2))
        row |= self._means(side)
        for name in self.outcomes.tallies:
            row |= self._share(name, self._by_deal(name, side))
        row["games"] = self.schedule.deals * self.players * len(matches)
        row["truncated_games"] = sum(int(games["truncated"].sum()) for games in matches)
        row["by_seat"] = [
            {"seat": seat}
            | self._share("win_share", wins[..., seat])
            | self._mean_points(points[..., seat], played_out[..., seat])
            for seat in range(self.players)
        ]
        return row

    def _faults(self, run: _Run) -> Row:
        """In all its games, also as one of the copies: a forfeit there lifts another's share."""
        return self.outcomes.faults_of(run.entrant, self._seated(run.entrant))

    def _win_share(self, side: _Side) -> Row:
        shares = self._by_deal("win_share", side)
        if side in self._implied_intervals:
            return Estimate(float(shares.mean()), self._implied_intervals[side]).under("win_share")
        return self._share("win_share", shares, self._highest_share(side))

    @functools.cached_property
    def _implied_intervals(self) -> dict[_Side, list[float]]:
        """Where two policies fill one table, a win share is their gain on another scale.

        One quantity has one interval, so such a share takes that of the verdict.
        """
        implied = {}
        copies = self.players - 1
        for (one, other), gain in self.gains.items():
            share_a_table = one.runs[0].matches == other.runs[0].matches
            fill_it = share_a_table and self._highest_share(other) == 1 / copies
            if fill_it and gain.interval and self.judged_by == "win_share":
                low, high = gain.interval
                implied[one] = [(1 + copies * end) / self.players for end in (low, high)]
                implied[other] = [(1 - end) / self.players for end in (high, low)]
        return implied

    def _highest_share(self, side: _Side) -> float:
        """The highest win share per seat that is possible: copies have to divide one win."""
        entrant, matches = side.runs[0]
        return float(np.mean([1 / self.lineups[match].count(entrant) for match in matches]))

    def _mean_points(self, points: np.ndarray, played_out: np.ndarray) -> Row:
        """Of the games that were played out: one that ends early has had no time to cost points."""
        if not played_out.any(axis=1).all():
            return {"mean_points": None, "mean_points_ci": None}
        return self._mean("mean_points", intervals.ratio_terms(points, played_out))

    def _means(self, side: _Side) -> Row:
        row = self._mean("margin", self._by_deal("margin", side))
        if self.schedule.reward:
            row |= self._mean("reward", self._by_deal("reward", side))
        return row

    def _mean(self, name: str, values: np.ndarray) -> Row:
        return intervals.mean_of_runs(values, self.error).under(name)

    def _share(self, name: str, values: np.ndarray, highest: float = 1) -> Row:
        return intervals.share_of_runs(values, highest, self.error).under(name)
