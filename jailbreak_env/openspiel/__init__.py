"""1 A.M. Jailbreak for OpenSpiel. Importing this module registers `python_jailbreak`."""

from jailbreak_env.support.errors import require_extra as _require_extra

_require_extra("openspiel", "pyspiel")

from jailbreak_env.openspiel.game import as_policy, load_game  # noqa: E402

__all__ = ["as_policy", "load_game"]
