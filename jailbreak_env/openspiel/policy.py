"""Our policies as OpenSpiel's, with the exact probability of each action."""

import zlib
from typing import Any

import numpy as np
from open_spiel.python import policy as spiel_policy

from jailbreak_env.engine import policy as ours
from jailbreak_env.engine.moves import refusal
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.one_am.game import View
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.openspiel.game import JailbreakGame
from jailbreak_env.support.errors import as_integer, brief, check_integer

# A baseline picks uniformly among fewer than 256 actions by the top bits of its luck, so these
# lucks find every action that it may pick.
_EVERY_LUCK = np.arange(256, dtype=np.uint64) << np.uint64(56)


class ViewPolicy(spiel_policy.Policy):
    def __init__(self, game: JailbreakGame, policy: Any) -> None:
        super().__init__(game, list(range(game.num_players())))
        self._policy = policy

    def action_probabilities(self, state: Any, player_id: int | None = None) -> dict[int, float]:
        seat = check_integer("the player to move", int(state.current_player()), 0)
        if player_id not in (None, seat):
            raise ValueError(f"it is seat {seat}'s move, not seat {brief(player_id)}'s")
        view = state.view(seat)
        return dict(zip(view.legal_actions(), move_odds(self._policy, view), strict=True))


def move_odds(policy: Any, view: View) -> list[float]:
    """The probability that the policy plays each of the legal actions."""
    legal = view.legal_actions()
    if len(legal) == 1:
        return [1.0]
    odds = np.zeros(SPEC.num_actions)
    if type(policy) is ours.Baseline:
        odds[policy.act_batch(_repeated(view, _EVERY_LUCK))] = 1
    elif hasattr(policy, "assess") and not getattr(policy, "deterministic", False):
        odds[:] = policy.assess(view)[0]
    else:
        odds[_only_move(policy, view)] = 1
    return (odds[legal] / odds[legal].sum()).tolist()


def _only_move(policy: Any, view: View) -> int:
    """Asks twice, with different luck, which soon catches a policy that is not deterministic."""
    seeds = derive_seeds(zlib.crc32(view.states.tobytes()), np.arange(2))
    first, second = ours.decide(policy, _repeated(view, seeds))
    if as_integer(first) not in view.legal_actions():
        raise refusal(SPEC, view.states[0], first, f"policy {type(policy).__name__}: ")
    if first != second:
        raise ValueError(
            f"{type(policy).__name__} chose different moves in one position, so its "
            "probabilities are unknown: give it assess(view), which returns them and a value"
        )
    return int(first)


def _repeated(view: View, seeds: np.ndarray) -> Views:
    states = np.frombuffer(bytearray(view.states.tobytes() * len(seeds)), view.states.dtype)
    return Views(SPEC, states, view.options, seeds)


def as_policy(game: Any, policy: Any) -> Any:
    """An OpenSpiel policy that plays as `policy`, which is anything that can be an opponent.

    The probabilities are exact for `random`, `greedy` and networks. Any other policy must be
    deterministic or have `assess(view)`.
    """
    if not isinstance(game, JailbreakGame):
        raise ValueError(f"game must be a python_jailbreak game, not {brief(game)}")
    return ViewPolicy(game, ours.as_policy(policy, SPEC))
