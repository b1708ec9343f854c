"""Why a move is illegal, in words."""

from typing import Any

from jailbreak_env.one_am.actions import DRAW_DECK, NAMES, PASS, STOP, values_laid
from jailbreak_env.one_am.rules import shots_at, window
from jailbreak_env.one_am.state import AFTER_SHOT

_WHY_NOT = {
    PASS: "passing is not allowed on an empty tunnel",
    DRAW_DECK: "the deck is empty",
    STOP: "a draw is still owed",
}


def why_illegal(state: Any, action: int) -> str:
    drawing = state["phase"] > AFTER_SHOT
    if drawing != (action >= DRAW_DECK):
        too_early = "drawing comes after a play or a pass"
        return "the turn has moved on to drawing" if drawing else too_early
    if drawing or action == PASS:
        return _WHY_NOT.get(action, f"the cell holds no {NAMES[action].split()[-1]}")

    values = values_laid(action)
    size = int(state["tunnel_size"])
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
