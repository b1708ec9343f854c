"""Games on file, as JSON Lines: write them, read them back through the rules, learn from them."""

from jailbreak_env.records.datasets import arrays, split, transitions
from jailbreak_env.records.minari_export import to_minari
from jailbreak_env.records.record import Record
from jailbreak_env.records.storage import read, write

__all__ = ["Record", "arrays", "read", "split", "to_minari", "transitions", "write"]
