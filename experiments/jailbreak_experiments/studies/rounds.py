"""Games with one policy in every seat, observed round by round."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.games import Tables
from jailbreak_env.engine.policy import Policy, decide
from jailbreak_env.engine.rewards import win_shares
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import LEADER


@dataclasses.dataclass(frozen=True)
class Rounds:
    leaders: np.ndarray  # [deal, round, seat]: in the opening hand
    points: np.ndarray  # [deal, round, seat]
    daybreaks: np.ndarray  # [deal]: the share of its rounds that daybreak ended
    decisions: np.ndarray  # [deal]

    @classmethod
    def joined(cls, parts: list["Rounds"]) -> "Rounds":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def wins(self) -> np.ndarray:
        """Each seat's share of the win, at `[deal, seat]`."""
        return win_shares(SPEC, self.points.sum(axis=1))


def play_rounds(policy: Policy, options: Mapping[str, Any], seeds: np.ndarray) -> Rounds:
    """One game for each seed. Rotating identical policies would add nothing."""
    tables = Tables(SPEC, len(seeds), options)
    tables.start(tables.rows, seeds)
    states, players = tables.states, tables.options["num_players"]
    leaders = np.zeros((len(seeds), tables.options["rounds"], players), np.int16)
    points, decisions = np.zeros_like(leaders), np.zeros(len(seeds))
    leaders[:, 0] = states["hands"][:, :players, LEADER]
    rows = tables.rows
    while len(rows):
        before = states["round"][rows]
        tables.step(rows, decide(policy, tables.views(rows)))
        decisions[rows] += 1
        over, dealt = states["is_over"][rows], states["round"][rows] != before
        scored = over | dealt
        points[rows[scored], before[scored] - 1] = states["points"][rows[scored], :players]
        leaders[rows[dealt], before[dealt]] = states["hands"][rows[dealt], :players, LEADER]
        rows = rows[~over]
    return Rounds(leaders, points, states["daybreaks"] / states["rounds"], decisions)
