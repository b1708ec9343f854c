"""Our policies as OpenSpiel's, with the exact probability of each action."""

import zlib
from typing import Any

import numpy as np
from open_spiel.python import policy as spiel_policy

from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.probabilities import check_knowable, move_probabilities
from jailbreak_env.engine.view import Views
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.openspiel.game import JailbreakGame
from jailbreak_env.support.errors import brief, check_integer


class ViewPolicy(spiel_policy.Policy):
    def __init__(self, game: JailbreakGame, player: Player) -> None:
        super().__init__(game, list(range(game.num_players())))
        self._player = player

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        seat = check_integer("the player to move", int(state.current_player()), 0)
        if player_id not in (None, seat):
            raise ValueError(f"it is seat {seat}'s move, not seat {brief(player_id)}'s")
        view = state.view(seat)
        seeds = np.array([zlib.crc32(view.states.tobytes())], np.uint64)
        odds = move_probabilities(self._player, Views.repeating(view, seeds))[0].tolist()
        return {action: odds[action] for action in view.legal_actions()}


def as_policy(game: Any, policy: Any) -> Any:
    """An OpenSpiel policy that plays as `policy`: a name, a path, an object or a function.

    The probabilities are exact for `random`, `greedy` and networks. Any other policy must be
    deterministic or have `assess(view)`. It may read `view.history`, but may not have `new_game`.
    """
    if not isinstance(game, JailbreakGame):
        raise ValueError(f"game must be a python_jailbreak game, not {brief(game)}")
    return ViewPolicy(game, check_knowable(as_player(policy, SPEC, seed=0)))
