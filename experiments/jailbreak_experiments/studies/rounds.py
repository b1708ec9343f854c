"""Games with one policy in every seat, observed round by round."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.games import Games
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.rewards import win_shares
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import LEADER
from jailbreak_experiments.tournament.plan import deal_seeds
from jailbreak_experiments.tournament.referee import Referee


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


def play_rounds(
    player: Player, options: Mapping[str, Any], seed: int, start: int, stop: int
) -> Rounds:
    """One game for each of these deals of a run. Rotating identical policies would add nothing."""
    games = Games(SPEC, stop - start, options)
    games.start(games.rows, deal_seeds(seed, start, stop))
    seats = Seats(games, [player], Referee(games, [player], seed, start + games.rows))
    seats.fill(games.rows, 0)
    states, players = games.states, games.num_players
    leaders = np.zeros((len(games), games.options["rounds"], players), np.int16)
    points, rounds = np.zeros_like(leaders), states["round"].copy()
    leaders[:, 0] = states["hands"][:, :players, LEADER]
    for rows in seats.steps():
        before, dealt = rounds[rows], states["round"][rows] != rounds[rows]
        scored = states["is_over"][rows] | dealt
        points[rows[scored], before[scored] - 1] = states["points"][rows[scored], :players]
        leaders[rows[dealt], before[dealt]] = states["hands"][rows[dealt], :players, LEADER]
        rounds[rows] = states["round"][rows]
    daybreaks = states["daybreaks"] / states["rounds"]
    return Rounds(leaders, points, daybreaks, games.log.lengths.astype(float))
