"""The move features of `champion-v0` and `move_layers`: what each legal action would leave behind.

They are worked out from the observation alone, and checkpoints depend on them.
"""

import numpy as np

from jailbreak_agents.features.hands import (
    fewest_groups,
    largest_group,
    largest_set,
    longest_run,
    remove,
)
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.one_am.actions import (
    DRAW_CELL,
    DRAW_DECK,
    GROUP_HIGH,
    GROUP_LOW,
    GROUP_SIZE,
    PASS,
    RUN,
    SHOOT,
    STOP,
)
from jailbreak_env.one_am.rules import shots_at, window
from jailbreak_env.one_am.state import CARDS, LEADER, VALUES

PLAY = {
    "kind": (7, 1),  # set, run, pass, shot, deck, cell, stop
    "cards": (CARDS, 1),  # laid or taken
    "leaders_spent": (1, 16),
    "tunnel_size": (6, 1),  # after a play or a shot
}
OFFER = {  # what a play offers the next player
    "known_shot": (1, 1),
    "unseen_shots": (1, 16),
    "known_answer": (1, 1),
    "lets_escape": (4, 1),  # their hand's size, less the fewest cards that they may play
}
MOVE = Layout(
    **PLAY,
    hand_at_least=((CARDS, 4), 1),  # this and the next six: the hand after the move
    hand_size=(1, 16),
    small_hand=(5, 1),
    groups=(6, 1),
    largest_group=(6, 1),
    largest_set=(1, 4),
    longest_run=(1, 2),
    sheds_at_once=(1, 1),
    **OFFER,
)
_MOVE = MOVE.dtype


@inline
def describe(seen: Struct, actions: np.ndarray, _decision: np.ndarray, moves: np.ndarray) -> None:
    """Fill a zeroed MOVE vector for each action, from an OBSERVATION record."""
    out = np.frombuffer(moves, _MOVE)
    hand = np.empty(CARDS, np.int64)
    rival, known_group = find_rival(seen, hand)
    for i in range(len(actions)):
        for card in range(CARDS):
            hand[card] = int(seen.hand[card] * 4)
        describe_play(seen, actions[i], hand, out[i])
        describe_hand(hand, out[i])
        if actions[i] < PASS:
            describe_offer(seen, actions[i], rival, known_group, out[i])


@inline
def find_rival(seen: Struct, scratch: np.ndarray) -> tuple[int, int]:
    """The next player who has not escaped, and the largest group that they are known to hold."""
    rival = 1
    while rival < 4 and seen.escaped[rival]:
        rival += 1
    for card in range(CARDS):
        scratch[card] = int(seen.known[rival - 1, card] * 2)
    return rival, largest_group(scratch)


@inline
def describe_play(seen: Struct, action: int, hand: np.ndarray, out: Struct) -> None:
    """Fill the PLAY fields, and change the hand as the action does."""
    leaders = hand[LEADER]
    if action < PASS:
        out.kind[int(action >= RUN)] = 1
        for card in range(GROUP_LOW[action], GROUP_HIGH[action] + 1):
            remove(hand, card, GROUP_SIZE[action] if action < RUN else 1)
            out.cards[card] = 1
        out.tunnel_size[min(GROUP_SIZE[action], 6) - 1] = 1
    elif action == PASS:
        out.kind[2] = 1
    elif action < DRAW_DECK:
        out.kind[3] = out.cards[action - SHOOT] = 1
        remove(hand, action - SHOOT, 1)
        for size in range(len(seen.tunnel_size)):
            out.tunnel_size[min(size, 5)] += seen.tunnel_size[size]
    elif action == DRAW_DECK:
        out.kind[4] = 1
    elif action < STOP:
        out.kind[5] = out.cards[action - DRAW_CELL] = 1
        hand[action - DRAW_CELL] += 1
    else:
        out.kind[6] = 1
    out.leaders_spent[0] = max(leaders - hand[LEADER], 0)


@inline
def describe_hand(hand: np.ndarray, out: Struct) -> None:
    size = 0
    for card in range(CARDS):
        size += hand[card]
        for level in range(4):
            out.hand_at_least[card, level] = hand[card] > level
    out.hand_size[0] = size / 8
    out.small_hand[min(size, 4)] = size <= 4
    groups = fewest_groups(hand)
    largest = largest_group(hand)
    for level in range(6):
        out.groups[level] = groups > level
        out.largest_group[level] = largest > level + 1
    out.largest_set[0] = largest_set(hand) / 4
    out.longest_run[0] = longest_run(hand, 0) / 4
    out.sheds_at_once[0] = largest >= size


@inline
def describe_offer(seen: Struct, action: int, rival: int, known_group: int, out: Struct) -> None:
    shots = shots_at(GROUP_SIZE[action], GROUP_LOW[action], GROUP_HIGH[action])
    describe_answers(seen, GROUP_SIZE[action], shots, rival, known_group, out)


@inline
def describe_answers(
    seen: Struct, tunnel: int, shots: int, rival: int, known_group: int, out: Struct
) -> None:
    """Fill the OFFER fields for a tunnel of this size, which takes the values in `shots`."""
    for card in range(VALUES):
        if (shots >> card) & 1:
            if seen.known[rival - 1, card] > 0:
                out.known_shot[0] = 1
            out.unseen_shots[0] += seen.unseen[card]
    fewest, _ = window(tunnel)
    out.known_answer[0] = known_group >= fewest
    spare = int(seen.hand_sizes[rival] * 8) - fewest
    if spare <= 4:
        out.lets_escape[0 if spare < 0 else 1 if spare <= 2 else spare - 1] = 1
