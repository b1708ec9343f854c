"""From games to figures: results, paired comparisons, cross-play and ratings."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from jailbreak_experiments.intervals import (
    ERROR,
    Estimate,
    anytime_share_of,
    mean_of,
    share_of,
    together,
)
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.schedule import find_anchor

Row = dict[str, Any]
SECTIONS = ("results", "comparisons", "cross_play", "ratings", "timing")
ELO = 400 / np.log(10)
PRIOR_WINS = 0.5  # for each side of each pairing, so that a policy with no wins stays finite
RESAMPLES, MOST_BLOCKS = 400, 500


def summarise(outcomes: Outcomes, looks: int) -> dict[str, list[Row]]:
    """Each section's rows, by table size and then in the order of the entrants.

    The run could have ended at any of so many `looks`, so an interval has to hold at all of them.
    """
    sizes = [_TableSize(outcomes, size, ERROR / looks) for size in outcomes.schedule.table_sizes]
    return {
        "results": [row for size in sizes for row in size.results()],
        "comparisons": _compare(sizes),
        "cross_play": [row for size in sizes for row in size.cross_play()],
        "ratings": [row for size in sizes for row in size.ratings()],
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
        for row, gain in zip(rows, together(gains), strict=True)
    ]


class _TableSize:
    """The matches with one number of players. `error` is for the intervals that give no verdict."""

    def __init__(self, outcomes: Outcomes, players: int, error: float) -> None:
        self.outcomes, self.schedule = outcomes, outcomes.schedule
        self.players, self.error = players, error
        self._means: dict[tuple[Any, ...], np.ndarray] = {}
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
            matches = self._matches_of(entrant)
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
            row["truncated_games"] = self.outcomes.count_truncated(matches)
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
        estimate = anytime_share_of if self.schedule.stop_early else share_of
        # Where the two meet, each of their margins already counts the other's points.
        weight = {"field": 1, "pairings": 1 / 2}.get(design, (self.players - 1) / self.players)
        for one, other in itertools.combinations(range(count), 2):
            ours, theirs = self._seated(one), self._seated(other)
            if design == "pairings":
                ours, theirs = [self.alone[one, other]], [self.alone[other, one]]
            wins, margins = (
                self._by_deal(name, one, ours) - self._by_deal(name, other, theirs)
                for name in ("win_share", "margin")
            )
            bounds = -self._most(other, theirs), self._most(one, ours)
            row = self._label(one, other) | {"field": field}
            row |= self._mean("margin_gain", margins * weight)
            yield row, functools.partial(estimate, wins, *bounds)

    def cross_play(self) -> Iterator[Row]:
        if self.schedule.design == "pairings":
            for (one, other), match in sorted(self.alone.items()):
                yield (
                    self._label(one, other)
                    | self._share("win_share", self.outcomes.by_deal("win_share", one, [match]))
                    | self._mean("margin", self.outcomes.by_deal("margin", one, [match]))
                )

    def ratings(self) -> Iterator[Row]:
        anchor = find_anchor(self.schedule.spec, self.schedule.entrants)
        if self.schedule.design != "pairings" or anchor is None:
            return
        pairings = [
            Pairing(lineup[0], lineup[1], self.outcomes.by_deal("win_share", lineup[0], [match]))
            for match, lineup in self.lineups.items()
        ]
        for entrant, rating in enumerate(rate(pairings, self.players, anchor, self.error)):
            yield {**self._label(entrant), **rating.under("rating"), "anchor": entrant == anchor}

    def timing(self) -> Iterator[Row]:
        for entrant in range(self.schedule.listed):
            conduct = self.outcomes.conduct_of(entrant, self._seated(entrant))
            each = conduct.seconds / conduct.decisions if conduct.decisions else None
            yield {**self._label(entrant), "seconds_per_decision": each}

    def _seated(self, entrant: int) -> list[int]:
        return [match for match, lineup in self.lineups.items() if entrant in lineup]

    def _matches_of(self, entrant: int) -> list[int]:
        """The matches that count toward an entrant's row."""
        if self.schedule.design == "pairings":
            return [self.alone[entrant, k] for k in range(self.schedule.listed) if k != entrant]
        return self._seated(entrant)

    def _by_deal(self, name: str, entrant: int, matches: list[int]) -> np.ndarray:
        if self.schedule.design == "pairings":  # each is used once, and there may be thousands
            return self.outcomes.by_deal(name, entrant, matches)
        if (name, entrant) not in self._means:
            self._means[name, entrant] = self.outcomes.by_deal(name, entrant, matches)
        return self._means[name, entrant]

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


class Pairing(NamedTuple):
    """`one` against copies of `other`, and its win share in each deal."""

    one: int
    other: int
    shares: np.ndarray


def rate(
    pairings: Sequence[Pairing], players: int, anchor: int, error: float = ERROR
) -> list[Estimate]:
    """Bradley-Terry ratings on the Elo scale, with a Bayesian bootstrap of the deals.

    A seat's chance of winning is taken to be its strength over the sum of the table's strengths.
    So the lone seat's wins, set against the wins of one of its opponents, are a pairwise contest.
    """
    import choix  # loads slowly

    count = 1 + max(max(pairing.one, pairing.other) for pairing in pairings)
    deals = len(pairings[0].shares)
    starts = np.linspace(0, deals, min(deals, MOST_BLOCKS), endpoint=False).astype(int)
    sizes = np.diff(starts, append=deals)
    wins = np.zeros((count, count, len(starts)))  # a deal's mean, in each block of deals
    for one, other, shares in pairings:
        mean = np.add.reduceat(shares, starts) / sizes
        wins[one, other] += mean * players
        wins[other, one] += (1 - mean) * players / (players - 1)
    prior = PRIOR_WINS * (1 - np.eye(count))

    def fit(contests: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        strengths = choix.ilsr_pairwise_dense(
            contests, initial_params=start, max_iter=100_000, tol=1e-5
        )
        return strengths - strengths[anchor]

    best = fit(wins @ sizes + prior)
    # The prior is resampled too. Otherwise a policy with no wins would get a narrow interval.
    dice = np.random.default_rng(0)
    draws = [
        fit(wins @ dice.gamma(sizes) + np.maximum(dice.gamma(prior), prior / 1000), best)
        for _ in range(RESAMPLES)
    ]
    # So few draws cannot show rarer tails than those of 95%, so for these the interval is scaled.
    scale = special.ndtri(error / 2) / special.ndtri(0.025)
    lows, highs = best + scale * (np.quantile(draws, [0.025, 0.975], axis=0) - best)
    # Rounding hides the last bits, which vary with the linear algebra library.
    rows = np.round(ELO * np.array([best, np.minimum(lows, best), np.maximum(highs, best)]), 1)
    return [Estimate(mean, [low, high]) for mean, low, high in rows.T.tolist()]
