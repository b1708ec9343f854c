"""The rules are the same when every value v is read as 9 - v.

A network that sees only hands that lean low has half as much to learn.
"""

import numpy as np

from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.one_am.actions import DRAW_CELL, GROUPS, PASS, SHOOT
from jailbreak_env.one_am.encoding import HIDDEN, OBSERVATION
from jailbreak_env.one_am.events import HISTORY
from jailbreak_env.one_am.state import NUM_ACTIONS, VALUES


def _mirrored(layout: Layout, *names: str) -> np.ndarray:
    order = np.arange(layout.size)
    for name in names:
        cards = order[layout.slices[name]].reshape(layout.dtype[name].shape)
        cards = cards.T if name == "hand_at_least" else cards
        cards[..., :VALUES] = cards[..., VALUES - 1 :: -1].copy()
    return order


def _mirrored_actions() -> np.ndarray:
    order = np.arange(NUM_ACTIONS)
    order[:PASS] = [GROUPS.index(tuple(VALUES + 1 - v for v in group[::-1])) for group in GROUPS]
    for first in (SHOOT, DRAW_CELL):
        order[first : first + VALUES] = np.arange(first, first + VALUES)[::-1]
    return order


MIRRORED_OBSERVATION = _mirrored(
    OBSERVATION,
    *("hand", "hand_at_least", "cell", "tunnel", "tunnel_shots", "played", "unseen", "known"),
)
MIRRORED_HANDS = _mirrored(HIDDEN, "hands")[HIDDEN.slices["hands"]]
MIRRORED_EVENT = _mirrored(HISTORY, "cards", "leaders", "refill")
MIRRORED_ACTIONS = _mirrored_actions()


_LEAN = np.array([-113, -79, -47, -17, 17, 47, 79, 113], np.float32)  # hardly any hand sums to 0


@inline
def leans_high(seen: Struct) -> bool:
    lean = np.float32(0)
    for card in range(VALUES):
        lean += seen.hand[card] * _LEAN[card]
    return bool(lean > 0)
