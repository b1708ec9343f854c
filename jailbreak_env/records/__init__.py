"""Games on file, as JSON Lines: write them, read them back through the rules, learn from them."""

from jailbreak_env.records.imitation import arrays
from jailbreak_env.records.record import Record
from jailbreak_env.records.storage import read, write

__all__ = ["Record", "arrays", "read", "write"]
