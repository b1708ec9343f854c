"""From games to figures: results, paired comparisons, cross-play and ratings."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jailbreak_experiments.intervals import anytime_share_of, mean_of, share_of
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.plan import find_anchor

Row = dict[str, Any]
SECTIONS = ("results", "comparisons", "cross_play", "ratings", "timing")


def summarise(outcomes: Outcomes) -> dict[str, list[Row]]:
    """Each section's rows, by table size and then in the order of the entrants."""
    sizes = [_TableSize(outcomes, players) for players in outcomes.plan.table_sizes]
    return {name: [row for size in sizes for row in getattr(size, name)()] for name in SECTIONS}


def is_decided(outcomes: Outcomes) -> bool:
    """Whether every comparison has a verdict."""
    sizes = (_TableSize(outcomes, players) for players in outcomes.plan.table_sizes)
    return all(row["verdict"] != "undecided" for size in sizes for row in size.comparisons())


class _TableSize:
    """The matches with one number of players."""

    def __init__(self, outcomes: Outcomes, players: int) -> None:
        self.outcomes, self.plan, self.players = outcomes, outcomes.plan, players
        self._means: dict[tuple[str, int], np.ndarray] = {}
        self.lineups = {
            index: match.lineup
            for index, match in enumerate(outcomes.plan.matches)
            if match.players == players
        }
        # The match in which the first entrant sits alone among copies of the second.
        self.alone = {lineup[:2]: index for index, lineup in self.lineups.items()}
        if players == 2:
            self.alone |= {pair[::-1]: index for pair, index in self.alone.items()}

    def results(self) -> Iterator[Row]:
        for entrant in range(self.plan.listed):
            matches = self._matches_of(entrant)
            wins = self.outcomes.by_seat("win_share", entrant, matches)
            points = self.outcomes.by_seat("mean_points", entrant, matches)
            row = self._label(entrant)
            row |= share_of(wins.mean(axis=1), 0, self._most(entrant, matches)).under("win_share")
            row["fair_share"] = 1 / self.players
            row |= mean_of(points.mean(axis=1)).under("mean_points")
            row |= mean_of(self._by_deal("margin", entrant)).under("margin")
            for name in self.outcomes.tallies:
                row |= share_of(self.outcomes.by_deal(name, entrant, matches)).under(name)
            row["games"] = self.plan.deals * self.players * len(matches)
            row["truncated_games"] = self.outcomes.count_truncated(matches)
            row |= self.outcomes.faults_of(entrant, self.lineups)
            row["by_seat"] = [
                {
                    "seat": seat,
                    **share_of(wins[:, seat]).under("win_share"),
                    **mean_of(points[:, seat]).under("mean_points"),
                }
                for seat in range(self.players)
            ]
            yield row

    def comparisons(self) -> Iterator[Row]:
        """The first policy's figure minus the second's, deal by deal, in the same company."""
        count, design = self.plan.listed, self.plan.design
        field = {"pairings": list(range(count)), "field": [count - 1]}.get(design, [])
        compared = range(count - 1 if design == "field" else count)
        # In all pairings the field includes the two themselves. Among its own copies a policy
        # gets a fair share and no margin, by symmetry, so those unplayed matches cancel.
        weight = (count - 1) / count if design == "pairings" else 1
        # At one table, each of the two margins already counts the other's points.
        margin_weight = weight if field else (self.players - 1) / self.players
        estimate = anytime_share_of if self.plan.stop_early else share_of
        for one, other in itertools.combinations(compared, 2):
            ours, theirs = self._matches_of(one), self._matches_of(other)
            wins, margins = (
                self._by_deal(name, one) - self._by_deal(name, other)
                for name in ("win_share", "margin")
            )
            bounds = -self._most(other, theirs) * weight, self._most(one, ours) * weight
            gain = estimate(wins * weight, *bounds)
            yield {
                **self._label(one, other),
                "field": field,
                **gain.under("win_share_gain"),
                **mean_of(margins * margin_weight).under("margin_gain"),
                "verdict": gain.verdict,
            }

    def cross_play(self) -> Iterator[Row]:
        if self.plan.design != "pairings":
            return
        for (one, other), match in sorted(self.alone.items()):
            yield {
                **self._label(one, other),
                **share_of(self.outcomes.by_deal("win_share", one, [match])).under("win_share"),
                **mean_of(self.outcomes.by_deal("margin", one, [match])).under("margin"),
            }

    def ratings(self) -> Iterator[Row]:
        anchor = find_anchor(self.plan.spec, self.plan.entrants)
        if self.plan.design != "pairings" or anchor is None:
            return
        from jailbreak_experiments.tournament.ratings import Pairing, rate  # choix loads slowly

        pairings = [
            Pairing(lineup[0], lineup[1], self.outcomes.by_deal("win_share", lineup[0], [match]))
            for match, lineup in self.lineups.items()
        ]
        for entrant, rating in enumerate(rate(pairings, self.players, anchor)):
            yield {**self._label(entrant), **rating.under("rating"), "anchor": entrant == anchor}

    def timing(self) -> Iterator[Row]:
        for entrant in range(self.plan.listed):
            seconds, decisions = self.outcomes.clocks[self.players][entrant].tolist()
            each = seconds / decisions if decisions else None
            yield {**self._label(entrant), "seconds_per_decision": each}

    def _matches_of(self, entrant: int) -> list[int]:
        """The matches that count toward an entrant's row."""
        if self.plan.design == "pairings":
            return [self.alone[entrant, k] for k in range(self.plan.listed) if k != entrant]
        return [match for match, lineup in self.lineups.items() if entrant in lineup]

    def _by_deal(self, name: str, entrant: int) -> np.ndarray:
        if (name, entrant) not in self._means:
            self._means[name, entrant] = self.outcomes.by_deal(
                name, entrant, self._matches_of(entrant)
            )
        return self._means[name, entrant]

    def _most(self, entrant: int, matches: Sequence[int]) -> float:
        """The highest win share per seat that is possible: copies have to divide one win."""
        return float(np.mean([1 / self.lineups[match].count(entrant) for match in matches]))

    def _label(self, entrant: int, other: int | None = None) -> Row:
        row = {"policy": self.plan.entrants[entrant].name, "entrant": entrant}
        if other is not None:
            row |= {"other_policy": self.plan.entrants[other].name, "other_entrant": other}
        return {**row, "players": self.players}
