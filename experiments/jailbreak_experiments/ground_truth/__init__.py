"""Exact exploitability in small two-player games, computed by OpenSpiel."""

from jailbreak_env.support.errors import require_extra

require_extra("openspiel", "pyspiel")
