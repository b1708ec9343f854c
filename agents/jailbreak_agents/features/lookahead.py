"""The default move features: the hand that a move leaves, and what the next draw can make of it.

They are worked out from the observation alone, and checkpoints depend on them: to change them,
add a new set under a new name. Sets of cards are bits, and hands are measured by looking up
tables, since a decision has some fifty hands and draws to weigh.
"""

import numpy as np

from jailbreak_agents.features.basic import OFFER, PLAY, describe_offer, describe_play, find_rival
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.legal import count_bits
from jailbreak_env.kernels.vectors import Layout, bits_at_least
from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, GROUP_SIZE, GROUPS, PASS, RUN, STOP
from jailbreak_env.one_am.state import CARDS, DRAW, LEADER, PASS_DRAW, VALUES

SHAPE = {
    "hand_size": (1, 16),
    "small_hand": (5, 1),  # 0 to 4 cards
    "groups": (6, 1),  # the plays that would shed it: more than 0, 1, ...
    "largest_group": (6, 1),  # more than 1, 2, ... cards
    "spare_cards": (3, 1),  # outside the largest group: more than 0, 1, 2
    "reach": (4, 1),  # the largest group less the tunnel: at least -1, 0, 1, 2
    "shape": (6, 8),  # values held once, twice and thrice; the largest set, run and group
}
DRAWS = {
    "cell_draw": (6, 5),  # see `describe_cell_draw`
    "deck_draw": (3, 4),  # the chances of no more groups, of a larger group, and of a leader
}
HAND = Layout(**SHAPE, rival_group=(4, 1), rival_reach=(4, 1))
MOVE = Layout(
    **PLAY,
    **OFFER,
    **SHAPE,
    **DRAWS,
)
_HAND = HAND.dtype
_MOVE = MOVE.dtype


def _group_tables() -> np.ndarray:
    """For each hand's `key`: its fewest groups, the draws that lower that, and those that keep it.

    Sets take any number of cards, so counts above three change nothing.
    """
    keys = np.arange(1 << 2 * VALUES)
    groups = np.zeros(1 << 2 * VALUES, np.int8)
    cards = np.arange(VALUES)[:, None]
    counts = ((keys >> cards & 1) + 2 * (keys >> VALUES + cards & 1)).astype(np.int8)
    # As in `hands.fewest_groups`: the cost so far, by how many runs pass through the latest value.
    costs = [groups, groups + 9, groups + 9]
    for count in counts:
        costs = [
            np.min([cost + max(runs - before, 0) for before, cost in enumerate(costs)], axis=0)
            + np.where(count < runs, np.int8(9), count > runs)
            for runs in range(3)
        ]
    groups = np.min(costs, axis=0)
    drawn = groups[keys + np.array([1, (1 << VALUES) - 1, 1, 0])[counts] * (1 << cards)]
    flags = [
        np.packbits(each, 0, bitorder="little")[0] for each in (drawn < groups, drawn <= groups)
    ]
    return np.stack([groups.astype(np.uint8), *flags], axis=1)


def _run_tables() -> tuple[np.ndarray, np.ndarray]:
    """By leaders and values held: the longest run, and the draws that make it at least n long."""
    values = np.arange(VALUES)
    held = np.arange(1 << VALUES)[:, None] >> values & 1
    runs = np.array([np.isin(values + 1, run) for run in GROUPS[RUN:]])
    possible = (1 - held) @ runs.T <= np.arange(VALUES + 2)[:, None, None]
    longest = (possible * runs.sum(axis=1)).max(axis=-1)
    with_value = longest[:-1, np.arange(1 << VALUES)[:, None] | 1 << values]
    drawn = np.concatenate([with_value, longest[1:, :, None]], axis=-1)
    enough = drawn[:, :, None] >= np.arange(VALUES + 2)[:, None]
    return longest.astype(np.int8), (enough @ (1 << np.arange(CARDS))).astype(np.int16)


_GROUPS = _group_tables()
_LONGEST_RUN, _DRAWS_FOR_RUN = _run_tables()


@inline
def describe(seen: Struct, actions: np.ndarray, decision: np.ndarray, moves: np.ndarray) -> None:
    """Fill a zeroed HAND vector, and a zeroed MOVE vector for each action."""
    hand_out = np.frombuffer(decision, _HAND)[0]
    moves_out = np.frombuffer(moves, _MOVE)
    held = np.empty(CARDS, np.int8)
    hand = np.empty(CARDS, np.int8)
    rival, rival_group = find_rival(seen, hand)
    tunnel = cell = 0
    for size in range(len(seen.tunnel_size)):
        tunnel += size * int(seen.tunnel_size[size])
    for card in range(CARDS):
        held[card] = int(seen.hand[card] * 4)
        cell |= (seen.cell[card] > 0) << card
    describe_shape(held, tunnel, hand_out)
    add_ones(hand_out.rival_group, rival_group - 1, 4)
    add_ones(hand_out.rival_reach, rival_group - tunnel + 2, 4)

    for i in range(len(actions)):
        action = actions[i]
        out = moves_out[i]
        for card in range(CARDS):
            hand[card] = held[card]
        describe_play(seen, action, hand, out)
        left = tunnel + (action < DRAW_DECK)  # in the tunnel after the move
        if action <= PASS:
            left = GROUP_SIZE[action] if action < PASS else 0
        key, largest = describe_shape(hand, left, out)
        if action < PASS:
            describe_offer(seen, action, rival, rival_group, out)
        if action <= PASS:
            describe_cell_draw(hand, key, largest, left, cell, out)
        elif action == DRAW_DECK:
            describe_deck_draw(hand, key, largest, seen.unseen, out)
        elif DRAW_CELL <= action < STOP and seen.phase[DRAW] + seen.phase[PASS_DRAW] > 0:
            card = action - DRAW_CELL
            rest = cell ^ (seen.cell[card] < 1) << card  # the observation halves the counts
            describe_cell_draw(hand, key, largest, left, rest, out)


@inline
def describe_shape(hand: np.ndarray, tunnel: int, out: Struct) -> tuple[int, int]:
    """Returns the hand's key, which has two bits for each count, and its largest group's size."""
    size = np.int64(hand[LEADER])
    most = 0
    for card in range(VALUES):
        size += hand[card]
        most = max(most, hand[card])
    once = bits_at_least(hand, 1, VALUES)
    twice = bits_at_least(hand, 2, VALUES)
    thrice = bits_at_least(hand, 3, VALUES)
    key = twice << VALUES | once ^ twice ^ thrice
    largest_set = most + hand[LEADER]
    longest_run = _LONGEST_RUN[min(hand[LEADER], VALUES), once]
    largest = max(largest_set, longest_run)

    out.hand_size[0] = size / 8
    out.small_hand[min(size, 4)] = size <= 4
    add_ones(out.groups, _GROUPS[key, 0], 6)
    add_ones(out.largest_group, largest - 1, 6)
    add_ones(out.spare_cards, size - largest, 3)
    add_ones(out.reach, largest - tunnel + 2, 4)
    out.shape[0] = count_bits(once) / 2
    out.shape[1] = count_bits(twice) / 2
    out.shape[2] = count_bits(thrice) / 2
    out.shape[3] = largest_set / 2
    out.shape[4] = longest_run / 2
    out.shape[5] = largest / 2
    return key, largest


@inline
def describe_cell_draw(
    hand: np.ndarray, key: int, largest: int, tunnel: int, cell: int, out: Struct
) -> None:
    """Whether a card of the cell would save a group, add none, or enlarge the largest."""
    fitting = cell & (_GROUPS[key, 2] | 1 << LEADER)
    out.cell_draw[0] = cell & _GROUPS[key, 1] != 0
    out.cell_draw[1] = fitting != 0
    out.cell_draw[2] = count_bits(fitting) / 2
    out.cell_draw[3] = cell & draws_for_group(hand, largest + 1) != 0
    out.cell_draw[4] = cell & draws_for_group(hand, largest + 2) != 0
    out.cell_draw[5] = cell & draws_for_group(hand, tunnel) != 0


@inline
def describe_deck_draw(
    hand: np.ndarray, key: int, largest: int, unseen: np.ndarray, out: Struct
) -> None:
    fitting = _GROUPS[key, 2] | 1 << LEADER
    enlarging = draws_for_group(hand, largest + 1)
    total = fits = enlarges = 0.0
    for card in range(CARDS):
        total += unseen[card]
        fits += unseen[card] * (fitting >> card & 1)
        enlarges += unseen[card] * (enlarging >> card & 1)
    out.deck_draw[0] = fits / total
    out.deck_draw[1] = enlarges / total
    out.deck_draw[2] = 4 * unseen[LEADER] / total


@inline
def draws_for_group(hand: np.ndarray, size: int) -> int:
    """The cards of which one more would give the hand a group of this size."""
    leaders = min(hand[LEADER], VALUES)
    once = bits_at_least(hand, 1, VALUES)
    sets = bits_at_least(hand, size - hand[LEADER] - 1, VALUES)
    draws = sets | (sets != 0) << LEADER | _DRAWS_FOR_RUN[leaders, once, min(size, VALUES + 1)]
    return (1 << CARDS) - 1 if bits_at_least(hand, size - hand[LEADER], VALUES) else draws


@inline
def add_ones(out: np.ndarray, count: int, width: int) -> None:
    """Write a count as that many ones, as far as they fit."""
    for place in range(width):
        out[place] = count > place
