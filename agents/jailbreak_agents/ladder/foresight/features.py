"""What the networks of `champion-v2` read: the position at a decision, and each candidate.

Neither holds the mover's cards, which `hand_values.py` weighs apart.
"""

from typing import Any

import numpy as np

from jailbreak_agents.features import afterstates
from jailbreak_agents.features.hands import fewest_groups, largest_group
from jailbreak_agents.features.lookahead import add_ones
from jailbreak_agents.ladder.foresight.solitaire import (
    CERTAIN,
    LARGEST_HAND,
    PER_CARD,
    as_hand,
    held,
    one_card,
    outcomes_on,
    size_of,
)
from jailbreak_agents.networks.lanes import load, most, store
from jailbreak_env.kernels.compile import Struct, helper, inline, light_helper
from jailbreak_env.kernels.hooks import seat_after
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.one_am.encoding import OBSERVATION, observe
from jailbreak_env.one_am.rules import tunnel_shots
from jailbreak_env.one_am.state import (
    CARDS,
    DRAW,
    LEADER,
    VALUES,
    in_pack,
    next_player,
)

# The trunk reads `afterstates.TABLE`, and then this. A pair of rows is for the next player, and for
# the one before the mover.
NEIGHBOURS = Layout(
    cell_at_least=((CARDS, 2), 1),
    hand_size=((2, 14), 1),
    hidden=((2, 10), 1),
    known_groups=((2, 4), 1),
    last_known=(CARDS, 1),
    unseen=(1, 8),
    # What the last turn left behind says something of that player's hand.
    phase=(3, 1),
    tunnel_size=(9, 1),
    tunnel=(VALUES, 1),
    is_set=(1, 1),
)
POSITION_SIZE = afterstates.TABLE.size + NEIGHBOURS.size
_SIZES: dict[str, tuple[int, int]] = {  # all that the scout reads
    "draws": (3, 1),  # that are still to come
    "ends_round": (1, 1),
    "tunnel_size": (9, 1),
    "hand_size": (15, 1),
    "deck_size": (22, 1),  # after the refill
    "turns_left": (4, 1),  # the cards of the deck for each player, in steps of one and a half
    "sizes": (2, 16),  # of the tunnel and the hand
    "spare": (9, 1),  # the next player's cards, less the tunnel's
    "reach": (5, 1),  # the largest group that they are known to hold, less the tunnel
}
CANDIDATE = Layout(
    **_SIZES,
    shots=(VALUES, 1),
    is_set=(1, 1),
    known_shots=(1, 3),
    unseen_shots=(1, 3),
    known=(CARDS, 8),  # what the others know of the mover's hand
    # The next player on this tunnel, if leaders were all their hidden cards, all but one, or half.
    threats=((3, 4), 2),
)
SIZES_WIDTH = Layout(**_SIZES).size
_SEEN = OBSERVATION.dtype
_SEEN_SIZE = OBSERVATION.size
_TABLE = afterstates.TABLE.dtype
_TABLE_SIZE = afterstates.TABLE.size
_NEIGHBOURS = NEIGHBOURS.dtype
_HARMLESS = np.array([4 * PER_CARD, CERTAIN, 3 * PER_CARD, CERTAIN], np.float32)
_SCALES = np.array([0.5 / PER_CARD, 1 / CERTAIN] * 2, np.float32)


@inline
def unseen_cards(state: Struct) -> int:
    """Those that the mover cannot place, as a hand."""
    unseen = 0
    for card in range(CARDS):
        count = in_pack(state, card) - state.played[card] - state.cell[card]
        for seat in range(state.num_players):
            count -= state.hands[seat, card] if seat == state.to_move else state.known[seat, card]
        unseen += count * one_card(card)
    return unseen


@helper
def describe_position(state: Struct) -> np.ndarray:
    """`[1, POSITION_SIZE]`, for the seat to move."""
    # One array for all three records, since a record does not keep its own array alive.
    memory = np.zeros(POSITION_SIZE + _SEEN_SIZE, np.float32)
    table = np.frombuffer(memory[:_TABLE_SIZE], _TABLE)[0]
    out = np.frombuffer(memory[_TABLE_SIZE:POSITION_SIZE], _NEIGHBOURS)[0]
    seen = np.frombuffer(memory[POSITION_SIZE:], _SEEN)[0]
    observe(state, state.to_move, seen)
    afterstates.describe_table(seen, np.empty(CARDS, np.int8), table)
    first = last = next_player(state, state.to_move)
    for steps in range(1, state.num_players):
        seat = seat_after(state, state.to_move, steps)
        last = seat if state.hand_sizes[seat] else last
    for place in range(1 + (last != first)):
        seat = last if place else first
        out.hand_size[place, min(state.hand_sizes[seat] - 1, 13)] = 1
        out.hidden[place, min(state.hand_sizes[seat] - state.known[seat].sum(), 9)] = 1
        out.known_groups[place, min(fewest_groups(state.known[seat]), 3)] = 1
    for card in range(CARDS):
        add_ones(out.cell_at_least[card], state.cell[card], 2)
        out.last_known[card] = last != first and state.known[last, card] > 0
        out.unseen[0] += seen.unseen[card] / 8
    _describe_tunnel(state, out)
    return memory[:POSITION_SIZE].reshape(1, POSITION_SIZE)


@inline
def _describe_tunnel(state: Struct, out: Struct) -> None:
    out.phase[min(state.phase, DRAW)] = 1
    if state.phase < DRAW:
        out.tunnel_size[min(state.tunnel_size, 8)] = 1
        out.is_set[0] = state.tunnel_size > 1 and state.tunnel_low == state.tunnel_high
        for card in range(VALUES if state.tunnel_size else 0):
            out.tunnel[card] = state.tunnel_low <= card <= state.tunnel_high


@light_helper
def describe_sizes(state: Struct, seat: int, draws: int, out: Struct) -> None:
    """Begin a zeroed CANDIDATE for `seat`, which has played or passed and will make `draws`."""
    rival = next_player(state, seat)
    tunnel = state.tunnel_size
    draws *= state.hand_sizes[seat] > 0
    cards = state.hand_sizes[seat] + draws
    deck = max(state.deck_size - state.cell_gaps - draws, 0)
    out.draws[draws] = 1
    out.hand_size[min(cards, 14)] = 1
    out.sizes[1] = cards / 4
    if deck == 0 or state.escaped >= state.escapes_to_end:
        out.ends_round[0] = 1
        return
    out.tunnel_size[min(tunnel, 8)] = 1
    out.sizes[0] = tunnel / 4
    out.deck_size[min(deck, 22) - 1] = 1
    turns = deck / (state.num_players - state.escaped) / 1.5
    for step in range(4):
        out.turns_left[step] = min(max(turns - step, 0), 1)
    out.spare[min(max(state.hand_sizes[rival] - tunnel + 2, 0), 8)] = 1
    out.reach[min(max(largest_group(state.known[rival]) - tunnel + 3, 0), 4)] = 1


@light_helper
def describe_cards(
    state: Struct, seat: int, unseen: int, solitaire: np.ndarray, out: Struct
) -> None:
    """Fill in the rest of a CANDIDATE, which no draw changes."""
    rival = next_player(state, seat)
    shots = tunnel_shots(state)
    known = as_hand(state.known[rival])
    unseen_shots = 0
    out.is_set[0] = state.tunnel_size > 1 and state.tunnel_low == state.tunnel_high
    for card in range(VALUES):
        out.shots[card] = taken = shots >> card & 1
        out.known_shots[0] += taken * (held(known, card) > 0)
        unseen_shots += taken * held(unseen, card)
    out.unseen_shots[0] = 3 * unseen_shots / max(size_of(unseen), 1)
    for card in range(CARDS):
        out.known[card] = state.known[seat, card] / 2

    hidden = min(state.hand_sizes[rival] - size_of(known), LARGEST_HAND)
    at_best = mean = _threat(state, known + hidden * one_card(LEADER), solitaire)
    if hidden:
        mean = mean * 0
        all_but_one = known + (hidden - 1) * one_card(LEADER)
        for card in range(VALUES):
            chance = held(unseen, card) / max(size_of(unseen) - held(unseen, LEADER), 1)
            mean = mean + _threat(state, all_but_one + one_card(card), solitaire) * chance
    store(out.threats, 0, at_best)
    store(out.threats, 4, mean)
    store(out.threats, 8, _threat(state, known + hidden // 2 * one_card(LEADER), solitaire))


@inline
def _threat(state: Struct, hand: int, solitaire: np.ndarray) -> Any:
    """The solitaire's outcomes for the next player, scaled to be 0 for a hand far from escaping."""
    return most(load(_HARMLESS, 0, 4) - outcomes_on(state, hand, solitaire), 0) * load(
        _SCALES, 0, 4
    )
