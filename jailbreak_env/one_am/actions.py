"""The 176 actions: their ids, their names, and the group that each play lays down.

0-127    a set: (size - 1) * 8 + (value - 1)      165      draw from the deck
128-155  a run: by length, then lowest value      166-174  draw a value or a leader from the cell
156      pass                                     175      decline the second draw
157-164  shoot ahead with a value
"""

import numpy as np

from jailbreak_env.kernels.compile import inline
from jailbreak_env.one_am.state import CARDS, LARGEST_SET, NUM_ACTIONS, VALUES
from jailbreak_env.support.errors import check_integer

RUN, PASS, SHOOT, DRAW_DECK, DRAW_CELL, STOP = 128, 156, 157, 165, 166, 175
RUNS = PASS - RUN

_VALUES = range(1, VALUES + 1)
GROUPS = [(value,) * size for size in range(1, LARGEST_SET + 1) for value in _VALUES] + [
    tuple(range(low, low + length))
    for length in range(2, VALUES + 1)
    for low in range(1, VALUES + 2 - length)
]
NAMES = (
    *("play " + " ".join(map(str, group)) for group in GROUPS),
    "pass",
    *(f"shoot {value}" for value in _VALUES),
    "draw deck",
    *(f"draw {value}" for value in _VALUES),
    "draw leader",
    "stop",
)

# For each play: its number of cards, and its lowest and highest card.
GROUP_SIZE = np.array([len(group) for group in GROUPS], np.int8)
GROUP_LOW = np.array([group[0] - 1 for group in GROUPS], np.int8)
GROUP_HIGH = np.array([group[-1] - 1 for group in GROUPS], np.int8)

# For each number of cards: the runs of that length, one bit a run.
RUNS_OF_LENGTH = np.array(
    [
        sum(1 << run for run, group in enumerate(GROUPS[RUN:]) if len(group) == length)
        for length in range(LARGEST_SET + 2)
    ]
)


def _runs_within_reach() -> np.ndarray:
    needed = np.array([sum(1 << (value - 1) for value in group) for group in GROUPS[RUN:]])
    held = np.arange(1 << VALUES)[:, None]
    missing = np.unpackbits((needed & ~held).astype(np.uint8)[..., None], axis=-1).sum(axis=-1)
    leaders = np.arange(VALUES + 1)[:, None, None]
    return ((missing <= leaders) << np.arange(RUNS)).sum(axis=-1).astype(np.int32)


_RUNS_WITHIN_REACH = _runs_within_reach()


@inline
def runs_within_reach(held: int, leaders: int) -> int:
    """One bit for each run that these values (one bit each) and leaders can make."""
    return _RUNS_WITHIN_REACH[min(leaders, VALUES), held]


@inline
def set_of(size: int) -> int:
    """The action that plays `size` ones; the other values follow it."""
    return (size - 1) * VALUES


def action_name(action: int) -> str:
    """The name of an action id.

    Args:
        action: An id from 0 to 175.

    Returns:
        Its name, such as "play 3 4 5" for 137.
    """
    return NAMES[check_integer("action", action, 0, NUM_ACTIONS - 1)]


def values_laid(action: int) -> tuple[int, ...]:
    """The values that a play or a shot declares; none for any other action."""
    if action < PASS:
        return GROUPS[action]
    return (action - SHOOT + 1,) if SHOOT <= action < DRAW_DECK else ()


# For each action: how many of each card it declares, and its kind, an index into KINDS.
LAID = np.array(
    [[values_laid(a).count(card + 1) for card in range(CARDS)] for a in range(NUM_ACTIONS)], np.int8
)
KINDS = ("set", "run", "pass", "shoot", "draw deck", "draw cell", "stop")
KIND = np.digitize(range(NUM_ACTIONS), [RUN, PASS, SHOOT, DRAW_DECK, DRAW_CELL, STOP]).astype("u1")
