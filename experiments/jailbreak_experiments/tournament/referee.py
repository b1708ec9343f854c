"""Watching the engine's loop: how long each policy takes, and which one is at fault."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.games import Games
from jailbreak_env.engine.play import WrongAnswerError
from jailbreak_env.engine.policy import Player
from jailbreak_env.support.errors import describe_exception

LONGEST_FAULT = 300  # characters kept of a fault that only forfeits


class PolicyError(ValueError):
    """A policy raised, chose an illegal move, or ran out of time.

    `policy` is its name, `seed` the run's seed, `deal` the deal's number, and `position` the table
    that it faced, which `Game.from_position(position, **options)` restores.
    """

    def __init__(
        self,
        policy: str,
        problem: str,
        seed: int,
        deal: int,
        position: dict[str, Any],
        options: dict[str, Any],
    ) -> None:
        super().__init__(policy, problem, seed, deal, position, options)  # so that it pickles
        self.policy, self.seed, self.deal, self.position = policy, seed, deal, position
        self.options, self._problem = options, problem

    def __str__(self) -> str:
        return (
            f"policy {self.policy} {self._problem}\n"
            f"This was deal {self.deal} of seed {self.seed}. "
            "Game.from_position(position, **options) restores the decision:\n"
            f"options = {self.options}\nposition = {json.dumps(self.position)}"
        )


class Referee:
    """For games of the run with this seed. `deals` has the number of each row's deal."""

    def __init__(
        self,
        games: Games,
        players: Sequence[Player],
        seed: int,
        deals: np.ndarray,
        forfeits: bool = False,
    ) -> None:
        self._games, self._players, self._seed, self._deals = games, players, seed, deals
        self._forfeits = forfeits
        self._warm = [player.baseline >= 0 for player in players]
        self.times = np.zeros((len(players), 2))  # seconds and decisions
        self.first_faults = [""] * len(players)

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        for player in players:
            if self._warm[player]:  # a first call may have to load or compile something
                self.times[player] += seconds, decisions
            self._warm[player] = True

    def fault(self, player: int, row: int, error: BaseException) -> None:
        cause = None if isinstance(error, WrongAnswerError) else error
        problem, deal = describe_exception(cause) if cause else str(error), int(self._deals[row])
        if not self._forfeits:
            name, game = self._players[player].name, self._games.game(row)
            raise PolicyError(
                name, problem, self._seed, deal, game.position(), game.options
            ) from cause
        if not self.first_faults[player]:
            self.first_faults[player] = f"in deal {deal}, {problem}"[:LONGEST_FAULT]
