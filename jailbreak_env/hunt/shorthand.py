"""What a person may type at the table in place of a move's name."""

from typing import Any

MOVE_HELP = """\
Take convicts: each is 1 point, plus 3 for a diamond, 2 for a red ace and 4 for
a deuce. The most points win. Nobody has seen your card. The highest card turned
takes the pot, black aces above all. A red jack frees your convicts. A red ace
fills your prison to 12, or halves it if it is above 12.
  hunt, h  turn your card up        pass, p  keep it for a later hunt"""


def read_typed(state: Any, typed: str) -> str:
    return {"h": "hunt", "p": "pass"}.get(typed.strip().lower(), typed)
