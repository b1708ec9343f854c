"""Hunt: Tom Acker's Jailbreak, a push-your-luck game for a standard pack."""

from types import MappingProxyType as _ReadOnly
from typing import Any as _Any

from jailbreak_env.adapters import aec as _aec
from jailbreak_env.adapters.common import register as _register
from jailbreak_env.engine import batch as _batch
from jailbreak_env.engine.options import document_options as _document_options
from jailbreak_env.hunt.game import SPEC as _SPEC
from jailbreak_env.hunt.game import Game, View
from jailbreak_env.hunt.move_names import action_id, action_name
from jailbreak_env.support.errors import check_choice as _check_choice

HISTORY_SLICES = _ReadOnly(_SPEC.history.slices)
OBSERVATION_SLICES = _ReadOnly(_SPEC.observation.slices)
STATE_SLICES = _ReadOnly(_SPEC.state_slices)

__all__ = [
    "HISTORY_SLICES",
    "OBSERVATION_SLICES",
    "STATE_SLICES",
    "Batch",
    "Game",
    "View",
    "action_id",
    "action_name",
    "env",
]

_register(_SPEC.env_id, _SPEC.name)


def env(num_players: int | None = None, **options: _Any) -> _aec.TableEnv:
    """A PettingZoo AEC environment of Hunt.

    Args:
        num_players: Seats at the table. By default 4.
        **options: `max_hunts`, and the arguments of `jailbreak_env.env` that are not rule options.
            `reward` is "margin" or "win".

    Returns:
        The environment. Its observations have 317 values, and it has 2 actions.
    """
    return _aec.env(num_players, game=_SPEC.name, **options)


class Batch(_batch.Batch):
    """Games of Hunt that advance together. Observations have 317 values, and masks 2.

    Args:
        num_envs: How many games.
        **options: The rule options, and the other arguments of `jailbreak_env.Batch`. `reward` is
            "margin" or "win".
    """

    def __init__(self, num_envs: int, **options: _Any) -> None:
        game = _check_choice("game", options.pop("game", _SPEC.name), [_SPEC.name])
        super().__init__(num_envs, game=game, **options)


_document_options(_SPEC.rule_options, env, Batch, Game)
