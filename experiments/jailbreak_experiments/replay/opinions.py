"""What a policy makes of decisions that somebody else takes: a replay's opinions, and hints."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.program import Program
from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.moves import legal_move, read_move
from jailbreak_env.engine.policy import Player, Policy
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import POLICIES, SEAT, derive_seed, derive_seeds
from jailbreak_env.support.errors import IllegalActionError, users_code

LISTED = 5


class Opinion(NamedTuple):
    words: str
    chances: list[tuple[str, float, bool]]  # a move, its probability, and whether it was made


def spelled(table: Any, move: int | str) -> str:
    """The name of a legal move with the leaders that it lays, such as "play 3 L4 5"."""
    spec = table.spec
    action, detail = read_move(spec, table.states, move)
    if detail:
        return spec.name_move(action, detail)
    if spec.spell_move is None:
        return spec.action_names[action]
    return spec.spell_move(table.states[0], action)


def single_player(entrant: Entrant, spec: GameSpec) -> Player:
    """A player for one game at a time: asked through `act`, and so on its own stream."""
    player = entrant.player(spec)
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
        try:
            legal_move(game.spec, game.states, answer)
        except IllegalActionError as error:
            raise ValueError(f"{self._blame(game)} chose an illegal move: {error}") from None
        return spelled(game, answer)

    def opinion(self, game: Any, move: str) -> Opinion:
        """The likeliest moves and the one made, with the value; without `assess`, its choice."""
        with self._asking(game) as (player, view, _):
            assessed = player.assess and _checked(*player.assess(view), game.spec.num_actions)
        if not assessed:
            return Opinion(f"{self.name} would choose: {self.choice(game)}", [])
        probabilities, value = assessed
        made = read_move(game.spec, game.states, move)[0]
        ranked = sorted(game.legal_actions(), key=lambda action: -probabilities[action])
        listed = ranked[:LISTED] if made in ranked[:LISTED] else [*ranked[: LISTED - 1], made]
        worth = _worth(game, value, getattr(player.policy, "reward", "margin"))
        return Opinion(
            f"{self.name} expects {worth} here, and is this likely to choose each move:",
            [(spelled(game, each), float(probabilities[each]), each == made) for each in listed],
        )

    @contextlib.contextmanager
    def _asking(self, game: Any) -> Iterator[tuple[Player, Any, int]]:
        """The mover's own player, its view, and a seed for the decision."""
        seat, seed = game.to_move, derive_seed(self._seed, len(game.log.of(0)))
        with users_code(self._blame(game)), random_state_seeded(seed):
            if seat not in self._seated:
                own_seed = derive_seed(self._seed, SEAT, seat) >> 1  # fits an int64
                self._seated[seat] = self._player.new_game(seat, own_seed)
            yield self._seated[seat], game.view(seat), seed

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
        return f"a {min(max(share, 0), 1):.0%} chance to win"
    if reward != "margin":  # a Stable-Baselines3 model does not keep what it was paid in
        return f"a reward of {value:+z.2f}"
    return f"a lead of {value / abs(game.spec.point_value):+z.1f} points"
