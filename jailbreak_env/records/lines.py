"""Moved to record.py."""

from jailbreak_env.records.record import to_line

__all__ = ["to_line"]
