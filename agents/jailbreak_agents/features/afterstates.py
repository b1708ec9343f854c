"""What a value network reads: the table as a move leaves it, before any card is turned up.

A position looks the same however it was reached, so every round played teaches the worth of all
the moves that lead to positions like it. The features are worked out from the observation alone,
and checkpoints depend on them: to change them, add a new set under a new name.
"""

import numpy as np

from jailbreak_agents.features.basic import OFFER, describe_answers, find_rival
from jailbreak_agents.features.hands import largest_group, remove
from jailbreak_agents.features.lookahead import (
    DRAWS,
    SHAPE,
    add_ones,
    describe_cell_draw,
    describe_deck_draw,
    describe_shape,
    draws_for_group,
)
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.legal import count_bits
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
from jailbreak_env.one_am.rules import shots_at
from jailbreak_env.one_am.state import (
    AFTER_SHOT,
    CARDS,
    DRAW,
    LAST_PASS_DRAW,
    OPTIONAL_DRAW,
    PASS_DRAW,
    PHASES,
    SEATS,
    TURN,
    VALUES,
)

RIVALS = SEATS - 1

# What no move of the mover changes. Rivals come in order of play, and those who escaped come last.
TABLE = Layout(
    unseen=(CARDS, 4),  # as shares that sum to 4
    players=(SEATS - 2, 1),  # more than 2, 3, 4
    more_escapes=(1, 3),  # that the round needs after the next one
    escaped=(RIVALS, 1),
    known=((RIVALS, CARDS), 8),
    any_known=((2, CARDS), 1),  # of the next two rivals
    known_group=((RIVALS, 3), 1),  # more than 1, 2, 3 cards
    hand_sizes=(RIVALS, 16),
    small_hands=((RIVALS, 6), 1),  # fewer than 8, 7, ... cards
    unknown=(RIVALS, 16),
    rounds_left=(2, 1),
    # Points ahead of and behind each rival and then the best, in the last round and in any other.
    leads=((2, RIVALS + 1, 2), 3),
    total_to_beat=(1, 3),  # the lowest of the rivals', were the round to end now, less own score
)
MOVE = Layout(
    hand_at_least=((CARDS, 4), 1),
    **SHAPE,
    cell_at_least=((CARDS, 2), 1),
    tunnel_size=(7, 1),  # more than 0, 1, ... cards
    tunnel_shots=(VALUES, 1),
    phase=(len(PHASES), 1),  # "turn" is the next player's
    deck_card=(1, 1),  # the hand has one more card, which is not yet seen
    stock=(1, 8),  # the deck and the cell together, which the refill does not change
    small_stock=(10, 1),  # fewer than 15, 14, ... cards
    **OFFER,
    **DRAWS,
    rival_draw=(2, 5),  # whether cards of the cell enlarge the next rival's group, and how many
)
_TABLE = TABLE.dtype
_MOVE = MOVE.dtype


@inline
def describe(seen: Struct, actions: np.ndarray, decision: np.ndarray, moves: np.ndarray) -> None:
    """Fill a zeroed TABLE vector, and a zeroed MOVE vector for each action."""
    table = np.frombuffer(decision, _TABLE)[0]
    moves_out = np.frombuffer(moves, _MOVE)
    cards = np.empty((2, CARDS), np.int8)
    hand = cards[0]
    cell = cards[1]
    describe_table(seen, hand, table)
    rival, rival_group = find_rival(seen, hand)
    rival_draws = draws_for_group(hand, max(rival_group + 1, 2))
    tunnel = read_tunnel(seen)

    for i in range(len(actions)):
        action = actions[i]
        out = moves_out[i]
        for card in range(CARDS):
            hand[card] = int(seen.hand[card] * 4)
            cell[card] = int(seen.cell[card] * 2)
        (size, low, high), phase = carry_out(seen, action, hand, cell, tunnel)
        out.phase[phase] = 1
        out.deck_card[0] = action == DRAW_DECK

        stock = int(seen.deck_size[0] * 16) - (action == DRAW_DECK)
        offered = 0
        for card in range(CARDS):
            add_ones(out.hand_at_least[card], hand[card], 4)
            add_ones(out.cell_at_least[card], cell[card], 2)
            stock = stock + cell[card]
            offered = offered | (cell[card] > 0) << card
        out.stock[0] = stock / 16
        add_ones(out.small_stock, 15 - stock, 10)

        add_ones(out.tunnel_size, size, 7)
        shots = shots_at(size, low, high) if size else 0
        for card in range(VALUES):
            out.tunnel_shots[card] = shots >> card & 1
        describe_answers(seen, size, shots, rival, rival_group, out)

        key, largest = describe_shape(hand, size, out)
        describe_cell_draw(hand, key, largest, size, offered, out)
        if seen.deck_size[0] > 0:
            describe_deck_draw(hand, key, largest, seen.unseen, out)
        out.rival_draw[0] = offered & rival_draws != 0
        out.rival_draw[1] = count_bits(offered & rival_draws) / 2


@inline
def read_tunnel(seen: Struct) -> tuple[int, int, int]:
    """The number of cards in the tunnel, and the lowest and the highest."""
    size = 0
    low = VALUES
    high = 0
    for card in range(VALUES):
        if seen.tunnel[card] > 0:
            size = size + int(seen.tunnel[card] * 2)
            low = min(low, card)
            high = card
    return size, low, high


@inline
def carry_out(
    seen: Struct, action: int, hand: np.ndarray, cell: np.ndarray, tunnel: tuple[int, int, int]
) -> tuple[tuple[int, int, int], int]:
    """Change the hand and the cell, and return the tunnel and the phase after the move."""
    size, low, high = tunnel
    if action < PASS:
        size = GROUP_SIZE[action]
        low = GROUP_LOW[action]
        high = GROUP_HIGH[action]
        for card in range(low, high + 1):
            remove(hand, card, size if action < RUN else 1)
        return (size, low, high), DRAW
    if action == PASS:
        return (0, 0, 0), PASS_DRAW
    if action < DRAW_DECK:
        card = action - SHOOT
        remove(hand, card, 1)
        return (size + 1, min(low, card), max(high, card)), AFTER_SHOT
    if DRAW_CELL <= action < STOP:
        hand[action - DRAW_CELL] += 1
        cell[action - DRAW_CELL] -= 1
    if seen.phase[DRAW]:
        return tunnel, OPTIONAL_DRAW
    return tunnel, LAST_PASS_DRAW if seen.phase[PASS_DRAW] else TURN


@inline
def describe_table(seen: Struct, scratch: np.ndarray, out: Struct) -> None:
    unseen = 0.0
    players = 0
    for card in range(CARDS):
        unseen += seen.unseen[card]
    for card in range(CARDS):
        out.unseen[card] = 4 * seen.unseen[card] / max(unseen, 0.25)
    for seat in range(SEATS):
        players += int(seen.seated[seat])
    add_ones(out.players, players - 2, SEATS - 2)
    out.more_escapes[0] = seen.escapes_left[0] * 2 - 1
    add_ones(out.rounds_left, int(seen.round[1] * 2), 2)

    leads = out.leads[int(seen.round[1] > 0)]
    place = 0
    least_lead = np.inf
    to_beat = 3.0
    for escaped in range(2):
        for seat in range(1, players):
            if seen.escaped[seat] == escaped:
                describe_rival(seen, seat, place, scratch, out)
                lead = 2 * (seen.scores[seat] - seen.scores[0])  # in eights of points
                describe_lead(lead, leads[place])
                least_lead = min(least_lead, lead)
                to_beat = min(to_beat, lead + seen.hand_sizes[seat])
                place += 1
    describe_lead(least_lead, leads[RIVALS])
    out.total_to_beat[0] = max(to_beat, 0)


@inline
def describe_rival(seen: Struct, seat: int, place: int, known: np.ndarray, out: Struct) -> None:
    if seen.escaped[seat]:
        out.escaped[place] = 1
        return
    out.hand_sizes[place] = out.unknown[place] = seen.hand_sizes[seat]
    add_ones(out.small_hands[place], 8 - int(seen.hand_sizes[seat] * 8), 6)
    for card in range(CARDS):
        known[card] = int(seen.known[seat - 1, card] * 2)
        out.known[place, card] = known[card] / 2
        out.unknown[place] -= known[card] / 8
        if place < 2:
            out.any_known[place, card] = known[card] > 0
    add_ones(out.known_group[place], largest_group(known) - 1, 3)


@inline
def describe_lead(lead: float, out: np.ndarray) -> None:
    out[0] = min(max(lead, 0), 3)
    out[1] = min(max(-lead, 0), 3)
