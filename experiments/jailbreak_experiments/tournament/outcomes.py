"""The result of every game of a run, and each entrant's figures deal by deal."""

import copy
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.rewards import NOBODY, margins, win_shares
from jailbreak_experiments.tournament.plan import Chunk, Plan

BLOCK = 8192  # deals measured at a time, to keep the temporary arrays small

# What a chunk yields: the arrays of `blank_outcome`, and
#   clock            [entrant, (seconds, decisions)]
#   faults           [entrant]: its first fault in words, if faults forfeit
#   moves, lengths   every game's actions end to end, if the plan keeps them
Outcome = dict[str, np.ndarray]


def blank_outcome(plan: Plan, match: int, deals: int) -> Outcome:
    """All that is kept of each game, at `[deal, rotation]` or `[deal, rotation, seat]`."""
    players = plan.matches[match].players
    shape = (deals, players, players)
    outcome = {"scores": np.zeros(shape, np.int16), "truncated": np.zeros(shape[:2], bool)}
    if plan.forfeits:  # who forfeited, and each seat's margin as an environment would have paid it
        outcome |= {"offenders": np.full(shape[:2], NOBODY, np.int8), "paid": np.zeros(shape)}
    return outcome | {name: np.zeros(shape) for name in _tallies(plan)}


def _tallies(plan: Plan) -> list[str]:
    return list(plan.spec.tallies(plan.spec.blank_state(plan.matches[0].options)))


class Outcomes:
    """`plan.deals` says how many deals count."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.tallies = plan, _tallies(plan)
        self.clocks = {size: np.zeros((len(plan.entrants), 2)) for size in plan.table_sizes}
        self.matches = [blank_outcome(plan, i, plan.deals) for i in range(len(plan.matches))]
        self._first_faults: dict[tuple[int, int], str] = {}

    def add(self, chunk: Chunk, outcome: Outcome) -> None:
        for name, values in self.matches[chunk.match].items():
            values[chunk.start : chunk.stop] = outcome[name]
        self.clocks[self.plan.matches[chunk.match].players] += outcome["clock"]
        for entrant, fault in enumerate(outcome.get("faults", ())):
            if fault:
                self._first_faults.setdefault((entrant, chunk.match), str(fault))

    def first(self, deals: int) -> "Outcomes":
        """As if the run had been of its first deals only."""
        part = copy.copy(self)
        part.plan = dataclasses.replace(self.plan, deals=deals)
        part.matches = [{name: kept[name][:deals] for name in kept} for kept in self.matches]
        return part

    def measure(self, name: str, match: int, deals: slice = slice(None)) -> np.ndarray:
        """A measure at `[deal, rotation, seat]`: win_share, mean_points, margin, and so on."""
        games = {key: values[deals] for key, values in self.matches[match].items()}
        spec, scores = self.plan.spec, games["scores"]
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

    def faults_of(self, entrant: int, matches: Iterable[int]) -> dict[str, Any]:
        """For a row of figures, if faults forfeit: how many games it lost so, and the first why."""
        if not self.plan.forfeits:
            return {}
        count, first = 0, None
        for match in matches:
            seated = self.plan.matches[match].seating == entrant
            count += int((self.measure("forfeited", match) & seated).sum())
            first = first or self._first_faults.get((entrant, match))
        return {"forfeits": count, "first_fault": first}

    def by_seat(self, name: str, entrant: int, matches: Sequence[int]) -> np.ndarray:
        """An entrant's mean at `[deal, seat]`, over the rotations of some matches of one size."""
        means = np.zeros((self.plan.deals, self.plan.matches[matches[0]].players))
        for match in matches:
            seated = self.plan.matches[match].seating == entrant
            for start in range(0, self.plan.deals, BLOCK):
                deals = slice(start, start + BLOCK)
                totals = (self.measure(name, match, deals) * seated).sum(axis=1, dtype=float)
                means[deals] += totals / seated.sum(axis=0)
        return means / len(matches)

    def by_deal(self, name: str, entrant: int, matches: Sequence[int]) -> np.ndarray:
        """An entrant's mean per seat played, deal by deal. Only deals are independent."""
        return self.by_seat(name, entrant, matches).mean(axis=1)
