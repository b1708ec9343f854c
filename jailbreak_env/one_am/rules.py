"""The rules of 1 A.M. Jailbreak. jax/rules.py has them again, and tests hold the two together.

A turn: an optional shot, then a play or a pass, then draws, then the refill. `apply` makes one
decision and leaves the next one's legal actions in `state.legal`.
"""

from typing import Any

from jailbreak_env.kernels.chance import derive, shuffle
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import seat_after
from jailbreak_env.kernels.legal import allow, forbid_all
from jailbreak_env.kernels.vectors import bits_at_least
from jailbreak_env.one_am.actions import (
    DRAW_CELL,
    DRAW_DECK,
    GROUP_HIGH,
    GROUP_LOW,
    GROUP_SIZE,
    PASS,
    RUN,
    RUNS_OF_LENGTH,
    SHOOT,
    STOP,
    runs_within_reach,
    set_of,
)
from jailbreak_env.one_am.state import (
    AFTER_SHOT,
    CARDS,
    DRAW,
    LARGEST_SET,
    LAST_PASS_DRAW,
    LEADER,
    MOST_POINTS,
    OPTIONAL_DRAW,
    PASS_DRAW,
    ROTATE,
    SEATS,
    TURN,
    VALUES,
    in_pack,
    next_player,
)

# Setting up


@inline
def start(state: Struct, seed: Any) -> None:
    state.round = 0
    state.daybreaks = 0
    for seat in range(SEATS):
        state.escapes[seat] = 0
    deal_round(state)
    find_legal(state)


@inline
def deal_round(state: Struct) -> None:
    """The shuffle depends on the seed and the round alone, so moves never change a later deal."""
    state.round += 1
    state.shuffles += 1
    size = 0
    for card in range(CARDS):
        for _ in range(in_pack(state, card)):
            state.deck[size] = card
            size += 1
        state.cell[card] = 0
        state.played[card] = 0
        for seat in range(SEATS):
            state.hands[seat, card] = 0
            state.known[seat, card] = 0
    shuffle(state.deck, size, derive(state.seed, state.round))

    for seat in range(state.num_players):
        state.hand_sizes[seat] = state.hand_size
        for _ in range(state.hand_size):
            size -= 1
            state.hands[seat, state.deck[size]] += 1
    state.deck_size = size
    state.cell_gaps = state.cell_size
    refill_cell(state)
    clear_tunnel(state)
    state.escaped = 0
    state.to_move = opener(state)
    state.phase = TURN


@inline
def opener(state: Struct) -> int:
    """Who opens this round. A tie on points goes to the first seat from `rotate`'s choice."""
    first = best = (state.round - 1) % state.num_players
    if state.opener_rule != ROTATE:
        for steps in range(1, state.num_players):
            seat = seat_after(state, first, steps)
            more = points_before_round(state, seat) - points_before_round(state, best)
            if more > 0 if state.opener_rule == MOST_POINTS else more < 0:
                best = seat
    return best


@inline
def points_before_round(state: Struct, seat: int) -> int:
    return state.scores[seat] - state.points[seat] * state.is_over


# Legal actions


@inline
def find_legal(state: Struct) -> None:
    forbid_all(state)
    if state.is_over:
        return
    if state.phase > AFTER_SHOT:
        allow_draws(state)
        return
    allow_plays(state)
    if state.tunnel_size > 0 or state.pass_on_empty_tunnel:
        allow(state, PASS, 1)
    if state.phase == TURN:
        allow(state, SHOOT, tunnel_shots(state) & values_within_reach(state, 1))


@inline
def window(tunnel_size: int) -> tuple[int, int]:
    """The fewest and the most cards that may be played on a tunnel."""
    if tunnel_size == 0:
        return 1, 3
    return max(tunnel_size - 1, 1), min(tunnel_size + 1, LARGEST_SET)


@inline
def allow_plays(state: Struct) -> None:
    fewest, most = window(state.tunnel_size)
    runs = 0
    for size in (fewest, fewest + 1, most):  # a window holds two sizes or three
        allow(state, set_of(size), values_within_reach(state, size))
        runs |= RUNS_OF_LENGTH[size]
    runs &= runs_within_reach(values_held(state, 1), state.hands[state.to_move, LEADER])
    allow(state, RUN, runs & runs_within_reach(values_in_play(state), 0))


@inline
def allow_draws(state: Struct) -> None:
    allow(state, DRAW_CELL, bits_at_least(state.cell, 1, CARDS))
    allow(state, DRAW_DECK, state.deck_size > 0)
    allow(state, STOP, state.phase == OPTIONAL_DRAW)


@inline
def values_in_play(state: Struct) -> int:
    return (1 << state.highest_value) - 1


@inline
def values_held(state: Struct, count: int) -> int:
    """One bit for each value of which the mover holds `count` numbered cards."""
    return bits_at_least(state.hands[state.to_move], count, VALUES)


@inline
def values_within_reach(state: Struct, count: int) -> int:
    """One bit for each value of which the mover can lay `count` cards, leaders included."""
    return values_held(state, count - state.hands[state.to_move, LEADER]) & values_in_play(state)


@inline
def shots_at(size: int, low: int, high: int) -> int:
    """One bit for each value that would extend a group."""
    same = 1 << low
    ends = (same >> 1 | 2 << high) & ((1 << VALUES) - 1)
    if size == 1:
        return same | ends
    return same if low == high else ends


@inline
def tunnel_shots(state: Struct) -> int:
    if state.tunnel_size == 0:
        return 0
    return shots_at(state.tunnel_size, state.tunnel_low, state.tunnel_high) & values_in_play(state)


# Moves


@inline
def apply(state: Struct, action: int, placed: int) -> bool:
    """Make a legal move, and return whether it ended the round.

    Byte i of `placed` counts the leaders that the player chose to lay for card i. With none
    placed, numbered cards are spent first and leaders fill what is missing.
    """
    round_over = make_move(state, action, placed)
    finish_move(state, round_over)
    return round_over


@inline
def make_move(state: Struct, action: int, placed: int) -> bool:
    """The first half of `apply`. If it ends the round, the cards left still lie on the table."""
    round_over = False
    if action == PASS:
        clear_tunnel(state)
        state.phase = PASS_DRAW
    elif action < DRAW_DECK:
        if action < PASS:
            play(state, action, placed)
        else:
            shoot_ahead(state, action - SHOOT, placed)
        if state.hand_sizes[state.to_move] == 0:
            round_over = escape(state)
    else:
        if action != STOP:
            draw(state, action)
        if state.phase == DRAW:
            state.phase = OPTIONAL_DRAW
        elif state.phase == PASS_DRAW:
            state.phase = LAST_PASS_DRAW
        else:
            round_over = finish_turn(state)
    return round_over


@inline
def finish_move(state: Struct, round_over: bool) -> None:
    if round_over:
        score_round(state)
    find_legal(state)


@inline
def play(state: Struct, action: int, placed: int) -> None:
    clear_tunnel(state)
    state.tunnel_low = GROUP_LOW[action]
    state.tunnel_high = GROUP_HIGH[action]
    each = GROUP_SIZE[action] if action < RUN else 1
    for card in range(GROUP_LOW[action], GROUP_HIGH[action] + 1):
        lay(state, card, each, placed)
    state.phase = DRAW


@inline
def shoot_ahead(state: Struct, card: int, placed: int) -> None:
    lay(state, card, 1, placed)
    state.tunnel_low = min(state.tunnel_low, card)
    state.tunnel_high = max(state.tunnel_high, card)
    state.phase = AFTER_SHOT


@inline
def lay(state: Struct, card: int, count: int, placed: int) -> None:
    """Move `count` cards that stand for `card` from the mover's hand into the tunnel."""
    numbered = min(state.hands[state.to_move, card], count - ((placed >> 8 * card) & 0xFF))
    spend(state, card, numbered)
    spend(state, LEADER, count - numbered)
    state.tunnel_leaders[card] += count - numbered
    state.tunnel_size += count


@inline
def spend(state: Struct, card: int, count: int) -> None:
    seat = state.to_move
    state.hands[seat, card] -= count
    state.hand_sizes[seat] -= count
    state.played[card] += count
    # Onlookers must assume that these were the very cards that they saw taken from the cell.
    state.known[seat, card] = max(state.known[seat, card] - count, 0)


@inline
def clear_tunnel(state: Struct) -> None:
    state.tunnel_size = state.tunnel_low = state.tunnel_high = 0
    for card in range(VALUES):
        state.tunnel_leaders[card] = 0


@inline
def draw(state: Struct, action: int) -> None:
    seat = state.to_move
    if action == DRAW_DECK:
        state.hands[seat, take_top_card(state)] += 1
    else:
        card = action - DRAW_CELL
        state.cell[card] -= 1
        state.cell_gaps += 1
        state.hands[seat, card] += 1
        state.known[seat, card] += 1
    state.hand_sizes[seat] += 1


@inline
def take_top_card(state: Struct) -> int:
    state.deck_size -= 1
    return state.deck[state.deck_size]


@inline
def refill_cell(state: Struct) -> None:
    while state.cell_gaps > 0 and state.deck_size > 0:
        state.cell[take_top_card(state)] += 1
        state.cell_gaps -= 1


# The end of a turn, a round and the game


@inline
def escape(state: Struct) -> bool:
    """The mover is out, with no draw. Return whether that ends the round."""
    state.escaped += 1
    state.escapes[state.to_move] += 1
    if state.escaped >= state.escapes_to_end:
        return True
    hand_over(state)
    return False


@inline
def finish_turn(state: Struct) -> bool:
    """Refill the cell. Return whether daybreak has come."""
    refill_cell(state)
    if state.deck_size == 0:
        state.daybreaks += 1
        return True
    hand_over(state)
    return False


@inline
def hand_over(state: Struct) -> None:
    state.to_move = next_player(state, state.to_move)
    state.phase = TURN


@inline
def score_round(state: Struct) -> None:
    for seat in range(state.num_players):
        state.points[seat] = state.hand_sizes[seat]
        state.scores[seat] += state.hand_sizes[seat]
    if state.round == state.rounds:
        state.is_over = True
        state.phase = TURN
    else:
        deal_round(state)
