"""Deals as records hold them, and moves as people type them at the table.

A red jack's deal is the reserve straight after its shuffle. The same move may go on to turn
tie-breaks and deal from that reserve, so a recorded deal is applied by making the move again.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.positions import check_keys
from jailbreak_env.hunt.actions import HUNT
from jailbreak_env.hunt.cards import FACES, faces_by_seat, parse_pile, reserve_faces
from jailbreak_env.hunt.events import note
from jailbreak_env.hunt.position import read_position
from jailbreak_env.hunt.rules import finish_move, forget_last_move, turn_up
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import check_names

MOVE_HELP = """\
Take convicts: each is 1 point, plus 3 for a diamond, 2 for a red ace and 4 for
a deuce. The most points win. Nobody has seen your card. The highest card turned
takes the pot, black aces above all. A red jack frees your convicts. A red ace
fills your prison to 12, or halves it if it is above 12.
  hunt, h  turn your card up        pass, p  keep it for a later hunt"""


def read_typed(state: Any, typed: str) -> str:
    return {"h": "hunt", "p": "pass"}.get(typed.strip().lower(), typed)


def write_deal(before: np.ndarray | None, after: np.ndarray) -> dict[str, Any]:
    if before is None:
        return {"hands": faces_by_seat(after[0], "hands"), "reserve": reserve_faces(after[0])}
    return {"reserve": reserve_faces(_just_shuffled(before)[0])}


def read_deal(
    before: np.ndarray | None,
    after: np.ndarray,
    event: np.ndarray,
    deal: Mapping[str, Any],
    options: Mapping[str, Any],
) -> np.ndarray:
    if before is None:
        check_keys(deal, ("hands", "reserve"), ())
        states, _ = read_position({**deal, "seed": after["seed"].item()}, options)
        if states["out_size"].item():
            raise ValueError(f"it leaves out {FACES[states['out'][0, 0]]}")
        return states

    check_names("key", deal, ["reserve"])
    states, cards = _just_shuffled(before), parse_pile("reserve", deal.get("reserve"))
    reserve = states["reserve"][0, : states["reserve_size"].item()]
    for card in set(reserve.tolist()) ^ set(cards):
        fault = "cannot hold" if card in cards else "must hold"
        raise ValueError(f"after this red jack the reserve {fault} {FACES[card]}")
    if len(cards) != len(reserve):
        raise ValueError("the reserve lists a card twice")
    reserve[:] = cards[::-1]
    _finish_move(states, event)
    return states


def _just_shuffled(before: np.ndarray) -> np.ndarray:
    states = copy_array(before)
    states["last_action"], states["last_seat"] = HUNT, states["to_move"]
    _turn_up(states)
    return states


@kernel
def _turn_up(states: np.ndarray) -> None:
    forget_last_move(states[0])
    turn_up(states[0], states[0].to_move)


@kernel
def _finish_move(states: np.ndarray, event: np.ndarray) -> None:
    finish_move(states[0])
    note(states[0], event[0])
