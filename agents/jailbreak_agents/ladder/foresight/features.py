"""What `champion-v2` reads: the table at a decision, and what an ending leaves in the open.

Neither holds the mover's cards, which `outlook.py` weighs apart. The weights depend on all this.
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
    one,
    outcomes_on,
    size_of,
)
from jailbreak_agents.networks.lanes import load, most, store
from jailbreak_env.kernels.compile import Struct, inline, kernel, light_kernel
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

# After `afterstates.TABLE`. A pair is for the next player, and for the one before the mover.
AROUND = Layout(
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
TABLE_SIZE = afterstates.TABLE.size + AROUND.size
_SIZES: dict[str, Any] = {  # all that the scout reads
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
ENDING = Layout(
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
_SEEN, _SEEN_SIZE = OBSERVATION.dtype, OBSERVATION.size
_TABLE, _SHARED, _AROUND = afterstates.TABLE.dtype, afterstates.TABLE.size, AROUND.dtype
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
        unseen += count * one(card)
    return unseen


@kernel
def describe_table(state: Struct) -> np.ndarray:
    """`[1, TABLE_SIZE]`, for the seat to move."""
    memory = np.zeros(TABLE_SIZE + _SEEN_SIZE, np.float32)  # one array: a struct keeps none alive
    table = np.frombuffer(memory[:_SHARED], _TABLE)[0]
    out = np.frombuffer(memory[_SHARED:TABLE_SIZE], _AROUND)[0]
    seen = np.frombuffer(memory[TABLE_SIZE:], _SEEN)[0]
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
    _describe_traces(state, out)
    return memory[:TABLE_SIZE].reshape(1, TABLE_SIZE)


@inline
def _describe_traces(state: Struct, out: Struct) -> None:
    out.phase[min(state.phase, DRAW)] = 1
    if state.phase < DRAW:
        out.tunnel_size[min(state.tunnel_size, 8)] = 1
        out.is_set[0] = state.tunnel_size > 1 and state.tunnel_low == state.tunnel_high
        for card in range(VALUES if state.tunnel_size else 0):
            out.tunnel[card] = state.tunnel_low <= card <= state.tunnel_high


@light_kernel
def describe_sizes(state: Struct, seat: int, draws: int, out: Struct) -> None:
    """Begin a zeroed ENDING for `seat`, which has played or passed and will draw so many more."""
    rival, tunnel = next_player(state, seat), state.tunnel_size
    draws *= state.hand_sizes[seat] > 0
    cards, deck = state.hand_sizes[seat] + draws, max(state.deck_size - state.cell_gaps - draws, 0)
    out.draws[draws], out.hand_size[min(cards, 14)], out.sizes[1] = 1, 1, cards / 4
    if deck == 0 or state.escaped >= state.escapes_to_end:
        out.ends_round[0] = 1
        return
    out.tunnel_size[min(tunnel, 8)], out.sizes[0] = 1, tunnel / 4
    out.deck_size[min(deck, 22) - 1] = 1
    turns = deck / (state.num_players - state.escaped) / 1.5
    for step in range(4):
        out.turns_left[step] = min(max(turns - step, 0), 1)
    out.spare[min(max(state.hand_sizes[rival] - tunnel + 2, 0), 8)] = 1
    out.reach[min(max(largest_group(state.known[rival]) - tunnel + 3, 0), 4)] = 1


@light_kernel
def describe_cards(state: Struct, seat: int, unseen: int, table: np.ndarray, out: Struct) -> None:
    """Finish it, with what no draw changes. `table` is the solitaire's."""
    rival, shots = next_player(state, seat), tunnel_shots(state)
    known, wanted = as_hand(state.known[rival]), 0
    out.is_set[0] = state.tunnel_size > 1 and state.tunnel_low == state.tunnel_high
    for card in range(VALUES):
        out.shots[card] = taken = shots >> card & 1
        out.known_shots[0] += taken * (held(known, card) > 0)
        wanted += taken * held(unseen, card)
    out.unseen_shots[0] = 3 * wanted / max(size_of(unseen), 1)
    for card in range(CARDS):
        out.known[card] = state.known[seat, card] / 2

    hidden = min(state.hand_sizes[rival] - size_of(known), LARGEST_HAND)
    at_best = mean = _threat(state, known + hidden * one(LEADER), table)
    if hidden:
        mean, all_but_one = mean * 0, known + (hidden - 1) * one(LEADER)
        for card in range(VALUES):
            chance = held(unseen, card) / max(size_of(unseen) - held(unseen, LEADER), 1)
            mean = mean + _threat(state, all_but_one + one(card), table) * chance
    store(out.threats, 0, at_best)
    store(out.threats, 4, mean)
    store(out.threats, 8, _threat(state, known + hidden // 2 * one(LEADER), table))


@inline
def _threat(state: Struct, hand: int, table: np.ndarray) -> Any:
    """The solitaire's outcomes, turned so that a hand which is far from escaping has zeros."""
    return most(load(_HARMLESS, 0, 4) - outcomes_on(state, hand, table), 0) * load(_SCALES, 0, 4)
