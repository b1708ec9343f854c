"""Measures of a hand, given as a count of each card."""

import numpy as np

from jailbreak_env.kernels.compile import inline
from jailbreak_env.one_am.state import LEADER, VALUES


@inline
def fewest_groups(hand: np.ndarray) -> int:
    """How many plays it takes to shed the numbered cards.

    Each value sends up to two of its cards into runs and the rest into one set. A run has to
    start wherever more are sent than from the value before. `none`, `one` and `two` are the fewest
    groups so far, by the number that the latest value sent.
    """
    none = 0
    one = 99
    two = 99
    for card in range(VALUES):
        count = hand[card]
        none, one, two = (
            min(none, one, two) + (count > 0),
            min(none + 1, one, two) + (count > 1) + 99 * (count < 1),
            min(none + 2, one + 1, two) + (count > 2) + 99 * (count < 2),
        )
    return min(none, one, two)


@inline
def largest_set(hand: np.ndarray) -> int:
    largest = 0
    for card in range(VALUES):
        largest = max(largest, hand[card])
    return largest


@inline
def longest_run(hand: np.ndarray, leaders: int) -> int:
    """The longest run that these many leaders can fill out."""
    low = gaps = 0
    for card in range(VALUES):
        gaps += hand[card] == 0
        if gaps > leaders:  # the window slides on and never shrinks
            gaps -= hand[low] == 0
            low += 1
    return VALUES - low


@inline
def largest_group(hand: np.ndarray) -> int:
    return max(largest_set(hand) + hand[LEADER], longest_run(hand, hand[LEADER]))


@inline
def remove(hand: np.ndarray, card: int, count: int) -> None:
    """Take cards out as an action does: numbered ones first, then leaders."""
    numbered = min(hand[card], count)
    hand[card] -= numbered
    hand[LEADER] -= count - numbered
