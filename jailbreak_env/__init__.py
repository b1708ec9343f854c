"""1 A.M. Jailbreak as a reinforcement-learning environment."""

from types import MappingProxyType as _ReadOnly

import gymnasium as _gymnasium

from jailbreak_env import hunt, records
from jailbreak_env.adapters.aec import env
from jailbreak_env.adapters.common import register as _register
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.own_reward import RoundEnd
from jailbreak_env.engine.policy import Policy
from jailbreak_env.one_am.actions import action_name
from jailbreak_env.one_am.game import SPEC as _SPEC
from jailbreak_env.one_am.game import Game, View
from jailbreak_env.one_am.notation import action_id
from jailbreak_env.support.errors import IllegalActionError

__version__ = "0.3.0"

HISTORY_SLICES = _ReadOnly(_SPEC.history.slices)
OBSERVATION_SLICES = _ReadOnly(_SPEC.observation.slices)
STATE_SLICES = _ReadOnly(_SPEC.state_slices)
PRESETS = _ReadOnly({name: _ReadOnly(options) for name, options in _SPEC.presets.items()})

__all__ = [
    "HISTORY_SLICES",
    "OBSERVATION_SLICES",
    "PRESETS",
    "STATE_SLICES",
    "Batch",
    "Game",
    "IllegalActionError",
    "Policy",
    "RoundEnd",
    "View",
    "action_id",
    "action_name",
    "env",
    "hunt",
    "records",
]

_register(_SPEC.env_id, _SPEC.name)
_gymnasium.register(
    "jailbreak_env/JailbreakText-v0",
    "jailbreak_env.language.text_env:TextEnv",
    order_enforce=False,
    disable_env_checker=True,
)
