"""The result of every game of a run, and each entrant's figures deal by deal."""

from collections.abc import Sequence

import numpy as np

from jailbreak_env.engine.rewards import win_shares
from jailbreak_experiments.tournament.chunks import Outcome
from jailbreak_experiments.tournament.plan import Chunk, Plan

BLOCK = 8192  # deals measured at a time, to keep the temporary arrays small


class Games:
    """Chunks may be added in any order: each has its own place."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        blank = plan.spec.blank_state(plan.matches[0].options)
        self.tallies = list(plan.spec.tallies(blank))
        self.clocks = {size: np.zeros((len(plan.entrants), 2)) for size in plan.table_sizes}
        self.matches: list[dict[str, np.ndarray]] = []
        for match in plan.matches:
            shape = (plan.deals, match.players, match.players)
            self.matches.append(
                {
                    "scores": np.zeros(shape, np.int16),
                    "truncated": np.zeros(shape[:2], bool),
                    **{name: np.zeros(shape) for name in self.tallies},
                }
            )

    def add(self, chunk: Chunk, outcome: Outcome) -> None:
        for name, values in self.matches[chunk.match].items():
            values[chunk.start : chunk.stop] = outcome[name]
        self.clocks[self.plan.matches[chunk.match].players] += outcome["clock"]

    def measure(self, name: str, match: int, deals: slice = slice(None)) -> np.ndarray:
        """A measure at `[deal, rotation, seat]`: win_share, mean_points, margin, or a tally."""
        if name in self.tallies:
            return self.matches[match][name][deals]
        scores = self.matches[match]["scores"][deals]
        players = scores.shape[-1]
        if name == "win_share":
            shares = win_shares(self.plan.spec, scores.reshape(-1, players)).reshape(scores.shape)
            # As in the environments' rewards, so that stalling with a lead is not a win.
            shares[self.matches[match]["truncated"][deals]] = 1 / players
            return shares
        if name == "margin":
            others = (scores.sum(axis=-1, keepdims=True) - scores) / (players - 1)
            return (scores - others) * np.sign(self.plan.spec.point_value)
        return scores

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
