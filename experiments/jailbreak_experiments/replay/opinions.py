"""What a policy makes of decisions that somebody else takes: a replay's opinions, and hints."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.programs import Program
from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.moves import move_names, read_move
from jailbreak_env.engine.policy import Player, Policy, as_player
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import POLICIES, SEAT, derive_seed, derive_seeds
from jailbreak_env.support.errors import IllegalActionError, describe_exception

LISTED = 5


class Opinion(NamedTuple):
    words: str
    chances: list[tuple[str, float, bool]]  # a move, its probability, and whether it was made


def load_singly(source: Any, spec: GameSpec, seed: int, **loading: Any) -> Player:
    """A player for one game at a time: asked through `act`, and so on its own stream."""
    player = as_player(source, spec, seed=seed, **loading)
    return dataclasses.replace(player, batched=not isinstance(player.policy, Policy))


def dismiss(player: Player) -> None:
    """Stop an outside program that was started by name. It starts again if it is asked again."""
    if player.source and isinstance(player.policy, Program):
        player.policy.close()


class Adviser:
    """A player who looks over the mover's shoulder in one game, with a memory for each seat."""

    def __init__(self, player: Player, seed: int) -> None:
        self.name, self._player, self._seed = player.name, player, derive_seed(seed, POLICIES)
        self._seated: dict[int, Player] = {}

    def choice(self, game: Any) -> str:
        """The name of the move that it would make."""
        with self._asking(game) as (player, view, seed):
            (answer,) = player.decide(Views.repeating(view, derive_seeds(seed, 0)))
        after = game.copy()
        try:
            after.step(answer)
        except IllegalActionError as error:
            raise ValueError(f"{self._blame(game)} chose an illegal move: {error}") from None
        return move_names(game.spec, after.log.of(0)[-1:])[0]

    def opinion(self, game: Any, move: str) -> Opinion:
        """The likeliest moves and the one made, with the value; without `assess`, its choice."""
        names = game.spec.action_names
        with self._asking(game) as (player, view, _):
            assessed = player.assess and _checked(*player.assess(view), len(names))
        if not assessed:
            return Opinion(f"{self.name} would choose: {self.choice(game)}", [])
        probabilities, value = assessed
        made = read_move(game.spec, game.states, move)[0]
        ranked = sorted(game.legal_actions(), key=lambda action: -probabilities[action])
        listed = ranked[:LISTED] if made in ranked[:LISTED] else [*ranked[: LISTED - 1], made]
        worth = _worth(game, value, getattr(player.policy, "reward", "margin"))
        return Opinion(
            f"{self.name} gave seat {game.to_move} a value of {worth}, and these probabilities:",
            [(names[each], round(float(probabilities[each]), 4), each == made) for each in listed],
        )

    @contextlib.contextmanager
    def _asking(self, game: Any) -> Iterator[tuple[Player, Any, int]]:
        """The mover's own player, its view, and a seed for the decision."""
        seat, seed = game.to_move, derive_seed(self._seed, len(game.log.of(0)))
        try:
            with random_state_seeded(seed):
                if seat not in self._seated:
                    own_seed = derive_seed(self._seed, SEAT, seat) >> 1  # fits an int64
                    self._seated[seat] = self._player.new_game(seat, own_seed)
                yield self._seated[seat], game.view(seat), seed
        except (Exception, SystemExit) as error:
            raise ValueError(f"{self._blame(game)} {describe_exception(error)}") from error

    def _blame(self, game: Any) -> str:
        return f"policy {self.name}, at move {len(game.log.of(0)) + 1},"


def _checked(probabilities: Any, value: Any, actions: int) -> tuple[np.ndarray, float]:
    probabilities = np.asarray(probabilities, float)
    if probabilities.shape != (actions,) or not np.isfinite([*probabilities, value]).all():
        raise ValueError(f"assess must return {actions} probabilities and a value, all finite")
    return probabilities, float(value)


def _worth(game: Any, value: float, reward: Any) -> str:
    """An expected reward in the game's own units."""
    if reward == "win":
        share = (value * (game.num_players - 1) + 1) / game.num_players
        return f"{min(max(share, 0), 1):.0%} of the win"
    return f"{value / abs(game.spec.point_value):+z.1f} points of margin"
