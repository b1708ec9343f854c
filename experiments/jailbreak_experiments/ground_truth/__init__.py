"""Exact exploitability in small two-player games, computed by OpenSpiel."""

from jailbreak_env.core.errors import require_extra

require_extra("openspiel", "pyspiel")
