"""Moves in words: names with leaders placed, and the reason that a move is refused."""

from collections import Counter
from typing import Any

from jailbreak_env.engine.observations import legal_actions
from jailbreak_env.one_am.actions import (
    DRAW_CELL,
    DRAW_DECK,
    GROUPS,
    PASS,
    SHOOT,
    STOP,
    parse_name,
)
from jailbreak_env.one_am.cards import face
from jailbreak_env.one_am.rules import shots_at, window
from jailbreak_env.one_am.state import AFTER_SHOT, LEADER
from jailbreak_env.support.errors import brief


def values_laid(action: int) -> tuple[int, ...]:
    """The values that a play or a shot declares."""
    return GROUPS[action] if action < PASS else (action - SHOOT + 1,)


def parse_move(state: Any, name: str) -> tuple[int, int]:
    """A name that places a leader is exact: its other cards must be numbered ones in the hand."""
    action, placed = parse_name(name)
    if not placed or action not in legal_actions(state):
        return action, 0
    hand = state["hands"][state["to_move"]]
    if len(placed) > hand[LEADER]:
        raise ValueError(
            f"{brief(name)} is illegal: it places {len(placed)} leader(s), "
            f"and the hand has {hand[LEADER]}"
        )
    for value, count in (Counter(values_laid(action)) - Counter(placed)).items():
        if count > hand[value - 1]:
            raise ValueError(
                f"{brief(name)} is illegal: it needs {count} numbered {value}(s), "
                f"and the hand has {hand[value - 1]}"
            )
    return action, sum(1 << 8 * (value - 1) for value in placed)


def why_illegal(state: Any, action: int) -> str:
    drawing = state["phase"] > AFTER_SHOT
    if action >= DRAW_DECK:
        return _why_no_draw(action) if drawing else "drawing comes after a play or a pass"
    if drawing:
        return "the turn has moved on to drawing"
    if action == PASS:
        return "passing is not allowed on an empty tunnel"

    values, size = values_laid(action), int(state["tunnel_size"])
    if max(values) > state["highest_value"]:
        return f"the highest value in this game is {state['highest_value']}"
    if action < PASS:
        fewest, most = window.py_func(size)  # type: ignore[attr-defined]
        if not fewest <= len(values) <= most:
            tunnel = f"a tunnel of {size}" if size else "an empty tunnel"
            return f"{tunnel} takes {fewest} to {most} cards, not {len(values)}"
    elif state["phase"] == AFTER_SHOT:
        return "only one shot is allowed in a turn"
    elif size == 0:
        return "there is no group in the tunnel to shoot at"
    else:
        low, high = int(state["tunnel_low"]), int(state["tunnel_high"])
        if not shots_at.py_func(size, low, high) >> (values[0] - 1) & 1:  # type: ignore[attr-defined]
            return f"a {values[0]} does not extend the group in the tunnel"
    return "the hand does not hold those cards, even with its leaders"


def _why_no_draw(action: int) -> str:
    if action == STOP:
        return "a draw is still owed"
    if action == DRAW_DECK:
        return "the deck is empty"
    card = action - DRAW_CELL
    return f"the cell holds no {'leader' if card == LEADER else face(card)}"
