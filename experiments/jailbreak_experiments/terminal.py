"""Users' text, made safe for a terminal."""

from jailbreak_env.support.errors import printable

__all__ = ["printable"]
