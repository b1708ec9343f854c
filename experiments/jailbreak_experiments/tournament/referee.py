"""The referee, who times each policy and says which one is at fault."""

import collections
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.game_array import Games
from jailbreak_env.engine.moves import WrongAnswerError
from jailbreak_env.engine.policy import Player
from jailbreak_env.support.errors import describe_exception

LONGEST_FAULT = 300  # characters kept of a fault that only forfeits


@dataclasses.dataclass
class Conduct:
    """What is known of an entrant's play beside its scores."""

    seconds: float = 0
    decisions: float = 0  # those that were timed
    first_fault: str = ""
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def add(self, more: "Conduct") -> None:
        self.seconds += more.seconds
        self.decisions += more.decisions
        self.first_fault = self.first_fault or more.first_fault
        self.counts.update(more.counts)


class PolicyError(ValueError):
    """A policy raised, chose an illegal move, or ran out of time.

    Each argument but `problem` is also an attribute.

    Args:
        policy: its name.
        problem: what it did.
        seed: the run's seed.
        deal: the number of the deal.
        position: the table that it faced. `Game.from_position(position, **options)` restores it.
        options: the rule options.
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
        self.policy = policy
        self.seed = seed
        self.deal = deal
        self.position = position
        self.options = options
        self._problem = problem

    def __str__(self) -> str:
        return (
            f"policy {self.policy} {self._problem}\n"
            f"This was deal {self.deal} of seed {self.seed}. "
            "Game.from_position(position, **options) restores the decision:\n"
            f"options = {self.options}\nposition = {json.dumps(self.position)}"
        )


class Referee:
    """Keeps a `Conduct` for each player. An error quotes `seed` and the game's entry in `deals`."""

    def __init__(
        self,
        games: Games,
        players: Sequence[Player],
        seed: int,
        deals: np.ndarray,
        forfeits: bool = False,
    ) -> None:
        self._games = games
        self._players = players
        self._seed = seed
        self._deals = deals
        self._forfeits = forfeits
        # A player's first call may load or compile something, so it is not timed. Baselines are
        # part of the game's kernel, which is loaded already.
        self._is_warm = [
            all(member.baseline >= 0 for member in player.members or [player]) for player in players
        ]
        self.conduct = [Conduct() for _ in players]

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        for player in players:
            if self._is_warm[player]:
                self.conduct[player].seconds += seconds
                self.conduct[player].decisions += decisions
            self._is_warm[player] = True

    def fault(self, player: int, row: int, error: BaseException) -> None:
        cause = None if isinstance(error, WrongAnswerError) else error
        problem = describe_exception(cause) if cause else str(error)
        deal = int(self._deals[row])
        if not self._forfeits:
            name = self._players[player].name
            game = self._games.game(row)
            fault = PolicyError(name, problem, self._seed, deal, game.position(), game.options)
            raise fault from cause
        if not self.conduct[player].first_fault:
            self.conduct[player].first_fault = f"in deal {deal}, {problem}"[:LONGEST_FAULT]
