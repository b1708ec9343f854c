"""What a policy makes of decisions that somebody else takes: a replay's opinions, and hints."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.program import Program
from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.moves import legal_move, read_move
from jailbreak_env.engine.policy import Player, Policy
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import POLICIES, SEAT, derive_seed, derive_seeds
from jailbreak_env.support.errors import IllegalActionError, users_code
from jailbreak_experiments.replay.wording import spelled

MOVES_LISTED = 5


class Candidate(NamedTuple):
    move: str
    probability: float
    was_made: bool


@dataclasses.dataclass(frozen=True)
class Opinion:
    """A policy with `assess` gives candidates and an expectation, and any other only its choice."""

    policy: str
    choice: str = ""
    candidates: tuple[Candidate, ...] = ()
    expectation: str = ""  # such as "a 40% chance to win"


def single_player(entrant: Entrant, spec: GameSpec) -> Player:
    """A player for one game at a time: asked through `act`, and so on its own random stream."""
    player = entrant.player(spec)
    return dataclasses.replace(player, batched=not isinstance(player.policy, Policy))


def dismiss(player: Player) -> None:
    """Stop an outside program that was started by name. It starts again if it is asked again."""
    if player.source and isinstance(player.policy, Program):
        player.policy.close()


class Onlooker:
    """A player who looks over the mover's shoulder in one game, with a memory for each seat."""

    def __init__(self, player: Player, seed: int) -> None:
        self.name = player.name
        self._player = player
        self._seed = derive_seed(seed, POLICIES)
        self._seated: dict[int, Player] = {}

    def choice(self, game: BaseGame) -> str:
        """The name of the move that it would make."""
        views = Views.repeating(game.view(game.to_move), derive_seeds(self._move_seed(game), 0))
        with self._asking(game) as player:
            (answer,) = player.decide(views)
        try:
            legal_move(game.spec, game.states, answer)
        except IllegalActionError as error:
            raise ValueError(f"{self._blame(game)} chose an illegal move: {error}") from None
        return spelled(game, answer)

    def opinion(self, game: BaseGame, move: str) -> Opinion:
        """Its opinion of a decision at which `move` was made."""
        with self._asking(game) as player:
            if player.assess is not None:
                probabilities, value = player.assess(game.view(game.to_move))
                probabilities = _checked(probabilities, value, game.spec.num_actions)
        if player.assess is None:
            return Opinion(self.name, choice=self.choice(game))

        made, _ = read_move(game.spec, game.states, move)
        ranked = sorted(game.legal_actions(), key=lambda action: -probabilities[action])
        listed = ranked[:MOVES_LISTED]
        if made not in listed:
            listed[-1] = made
        candidates = tuple(
            Candidate(spelled(game, action), float(probabilities[action]), action == made)
            for action in listed
        )
        expectation = _expectation(game, float(value), getattr(player.policy, "reward", "margin"))
        return Opinion(self.name, candidates=candidates, expectation=expectation)

    @contextlib.contextmanager
    def _asking(self, game: BaseGame) -> Iterator[Player]:
        """The mover's own player. The global generators are seeded, and its errors are blamed."""
        seat = game.to_move
        with users_code(self._blame(game)), random_state_seeded(self._move_seed(game)):
            if seat not in self._seated:
                own_seed = derive_seed(self._seed, SEAT, seat) >> 1  # fits an int64
                self._seated[seat] = self._player.new_game(seat, own_seed)
            yield self._seated[seat]

    def _move_seed(self, game: BaseGame) -> int:
        return derive_seed(self._seed, len(game.log.of(0)))

    def _blame(self, game: BaseGame) -> str:
        return f"policy {self.name}, at move {len(game.log.of(0)) + 1},"


def _checked(probabilities: ArrayLike, value: float, actions: int) -> np.ndarray:
    array = np.asarray(probabilities, float)
    if array.shape != (actions,) or not np.isfinite([*array, value]).all():
        raise ValueError(f"assess must return {actions} probabilities and a value, all finite")
    return array


def _expectation(game: BaseGame, value: float, reward: object) -> str:
    """An expected reward in the game's own units."""
    if reward == "win":
        share = (value * (game.num_players - 1) + 1) / game.num_players
        return f"a {min(max(share, 0), 1):.0%} chance to win"
    if reward == "margin":
        return f"a lead of {value / abs(game.spec.point_value):+z.1f} points"
    return f"a reward of {value:+z.2f}"  # a Stable-Baselines3 model does not keep its units
