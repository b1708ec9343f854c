"""Moves in words."""

from typing import Any

from jailbreak_env.hunt.actions import action_id


def parse_move(state: Any, name: str) -> tuple[int, int]:
    return action_id(name), 0


def why_illegal(state: Any, action: int) -> str:
    """Both moves are open on every turn, so only the end of the game can forbid one."""
    return "the game is over"
