"""1 A.M. Jailbreak as a reinforcement-learning environment.

- `env()`: PettingZoo, with every seat an agent.
- `gymnasium.make("jailbreak_env/Jailbreak-v0")`, and `make_vec`: one seat against opponents.
- `Batch`: many games at once, with every seat.
- `Game` and `View`: one game, and what one seat may know of it.

`OBSERVATION_SLICES`, `HISTORY_SLICES` and `STATE_SLICES` name the parts of the arrays, and
`PRESETS` has named sets of rule options. `records` stores games, and `hunt` is a second game.
"""

from types import MappingProxyType as _ReadOnly

import gymnasium as _gymnasium

from jailbreak_env import hunt, records
from jailbreak_env.adapters.aec import env
from jailbreak_env.adapters.common import register as _register
from jailbreak_env.adapters.gym_env import SoloEnv as _SoloEnv
from jailbreak_env.adapters.vector import SoloVectorEnv as _SoloVectorEnv
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.options import document_options as _document_options
from jailbreak_env.engine.own_reward import RoundEnd
from jailbreak_env.engine.policy import Policy
from jailbreak_env.one_am.actions import action_name
from jailbreak_env.one_am.game import SPEC as _SPEC
from jailbreak_env.one_am.game import Game, View
from jailbreak_env.one_am.move_names import action_id
from jailbreak_env.support.errors import IllegalActionError

__version__ = "0.4.0"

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

_document_options(_SPEC.rule_options, env, Batch, Game, _SoloEnv, _SoloVectorEnv)
_register(_SPEC.env_id, _SPEC.name)
_gymnasium.register(
    "jailbreak_env/JailbreakText-v0",
    "jailbreak_env.language.text_env:TextEnv",
    order_enforce=False,
    disable_env_checker=True,
)
