"""What the other seats' moves in this round say about their hands, as numbers.

The weights of `beliefs.py` depend on these: to change them, add a new set under a new name.
"""

import numpy as np

from jailbreak_agents.features.hands import fewest_groups, largest_group, largest_set
from jailbreak_env.kernels.compile import Struct, inline, kernel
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
from jailbreak_env.one_am.state import LEADER, SEATS, VALUES

FADE = 0.7  # of the evidence, with each later turn of that seat


def _numbers(names: str) -> dict[str, tuple[int, int]]:
    return dict.fromkeys(names.split(), (1, 16))


# What a seat did about one value, what it did in general, and a hand that it might hold.
ON_VALUE = Layout(
    **_numbers("laid_single laid_in_set laid_in_run beside_run laid_leader shot declined_shot"),
    **_numbers("took took_beside left_in_cell known beside_known progress at_edge"),
)
ON_HAND = Layout(
    **_numbers("turns passed declined_shot laid_leader cards_laid played_least played_most"),
    **_numbers("drew_from_deck stopped progress progress_unseen few_cards"),
)
LEVELS = 3
HAND = Layout(
    hidden_at_least=((VALUES, LEVELS), 1),
    **_numbers("leaders groups largest_group largest_set values loose"),
    **_numbers("is_one_group could_have_played"),
)

_ON_VALUE = ON_VALUE.dtype
_ON_HAND = ON_HAND.dtype
_HAND = HAND.dtype
_SIZES = ON_VALUE.size, ON_HAND.size, HAND.size


@kernel
def gather(view: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each seat: ON_VALUE for each value, ON_HAND, and the fewest cards that it last passed up.

    `events` are the game's, as the mover saw them. With none, only the table speaks.
    """
    state = view[0]
    first = len(events)
    on_values = np.zeros((SEATS, VALUES, _SIZES[0]), np.float32)
    on_hands = np.zeros((SEATS, _SIZES[1]), np.float32)
    passed_up = np.zeros(SEATS, np.int64)
    by_value = np.frombuffer(on_values, _ON_VALUE)
    by_hand = np.frombuffer(on_hands, _ON_HAND)

    cell = state.cell.astype(np.int64)  # wound back to where the events begin
    while first > 0 and not events[first - 1].ends_round:
        first -= 1
        change_cell(cell, events[first], -1)

    size = low = high = 0
    for i in range(first, len(events)):
        event = events[i]
        seat = event.seat
        action = event.action
        values = by_value[seat * VALUES : (seat + 1) * VALUES]
        hand = by_hand[seat]
        if action >= DRAW_DECK:
            note_draw(action, cell, values, hand)
            change_cell(cell, event, 1)
            continue
        if i == first or events[i - 1].seat != seat:
            on_values[seat] *= FADE
            on_hands[seat] *= FADE
            hand.turns[0] += 0.25
            if size and action < SHOOT:
                note_declined_shot(shots_at(size, low, high), values, hand)
        for card in range(VALUES):
            values[card].laid_leader[0] += event.leaders[card] > 0
            hand.laid_leader[0] += event.leaders[card] > 0
        passed_up[seat] = window(size)[0] * (action == PASS)
        if action == PASS:
            hand.passed[0] = hand.passed[0] + 1
            size = 0
        elif action < PASS:
            note_play(action, size, values, hand)
            size = GROUP_SIZE[action]
            low = GROUP_LOW[action]
            high = GROUP_HIGH[action]
        else:
            values[action - SHOOT].shot[0] += 1
            size = size + 1
            low = min(low, action - SHOOT)
            high = max(high, action - SHOOT)

    for seat in range(state.num_players):
        note_table(state, seat, by_value[seat * VALUES : (seat + 1) * VALUES], by_hand[seat])
    return on_values, on_hands, passed_up


@inline
def change_cell(cell: np.ndarray, event: Struct, direction: int) -> None:
    if DRAW_CELL <= event.action < STOP:
        cell[event.action - DRAW_CELL] -= direction
    for place in range(2):
        if event.refill[place] >= 0:
            cell[event.refill[place]] += direction


@inline
def note_declined_shot(shots: int, values: np.ndarray, hand: Struct) -> None:
    hand.declined_shot[0] += 1
    for card in range(VALUES):
        values[card].declined_shot[0] += shots >> card & 1


@inline
def note_play(action: int, tunnel_size: int, values: np.ndarray, hand: Struct) -> None:
    size = GROUP_SIZE[action]
    low = GROUP_LOW[action]
    high = GROUP_HIGH[action]
    fewest, most = window(tunnel_size)
    hand.cards_laid[0] += size / 4
    hand.played_least[0] += size == fewest
    hand.played_most[0] += size == most
    for card in range(VALUES):
        laid = low <= card <= high
        values[card].laid_single[0] += laid and size == 1
        values[card].laid_in_set[0] += laid and size > 1 and action < RUN
        values[card].laid_in_run[0] += laid and action >= RUN
        beside = card == low - 1 or card == high + 1
        values[card].beside_run[0] += beside and (size == 1 or action >= RUN)


@inline
def note_draw(action: int, cell: np.ndarray, values: np.ndarray, hand: Struct) -> None:
    hand.drew_from_deck[0] += action == DRAW_DECK
    hand.stopped[0] += action == STOP
    taken = action - DRAW_CELL if DRAW_CELL <= action < DRAW_CELL + VALUES else -2
    for card in range(VALUES):
        values[card].took[0] += card == taken
        values[card].took_beside[0] += abs(card - taken) == 1
        if cell[card] > 0 and card != taken and action != DRAW_CELL + LEADER:
            values[card].left_in_cell[0] += 0.5


@inline
def note_table(state: Struct, seat: int, values: np.ndarray, hand: Struct) -> None:
    progress = min(state.played.sum() / (state.hand_size * state.num_players), 1.0)
    hand.progress[0] = progress
    hand.progress_unseen[0] = progress * (hand.turns[0] == 0)
    hand.few_cards[0] = progress * max(6 - state.hand_sizes[seat], 0) / 4
    known = state.known[seat]
    for card in range(VALUES):
        below = card > 0 and known[card - 1] > 0
        above = card < VALUES - 1 and known[card + 1] > 0
        values[card].known[0] = known[card] > 0
        values[card].beside_known[0] = below + above
        values[card].progress[0] = progress
        values[card].at_edge[0] = progress * (card == 0 or card == VALUES - 1)


@inline
def describe_hand(state: Struct, seat: int, passed_up: int, out: Struct) -> None:
    """Overwrite a HAND record."""
    hand = state.hands[seat]
    values = loose = 0
    for card in range(VALUES):
        for level in range(LEVELS):
            out.hidden_at_least[card, level] = hand[card] - state.known[seat, card] > level
        beside = (card > 0 and hand[card - 1] > 0) or (card < VALUES - 1 and hand[card + 1] > 0)
        values = values + (hand[card] > 0)
        loose = loose + (hand[card] == 1 and not beside)
    largest = largest_group(hand)
    out.leaders[0] = hand[LEADER]
    out.groups[0] = fewest_groups(hand)
    out.largest_group[0] = largest
    out.largest_set[0] = largest_set(hand)
    out.values[0] = values
    out.loose[0] = loose
    out.is_one_group[0] = largest >= state.hand_sizes[seat]
    out.could_have_played[0] = 0 < passed_up <= largest


@kernel
def describe_hands(states: np.ndarray, passed_up: np.ndarray) -> np.ndarray:
    """HAND for each state and each seat but the mover's."""
    hands = np.zeros((len(states), SEATS, _SIZES[2]), np.float32)
    for i in range(len(states)):
        for seat in range(states[i].num_players):
            if seat != states[i].to_move:
                out = np.frombuffer(hands[i, seat], _HAND)[0]
                describe_hand(states[i], seat, passed_up[i, seat], out)
    return hands
