"""Released pickles of a `Game` or `View` look for `find_spec` under this name."""

from jailbreak_env.engine.spec import find_spec

__all__ = ["find_spec"]
