"""The kernels that Python calls, for any game. None checks its arguments' shapes."""

from typing import Any

import numpy as np

from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.chance import NEXT_GAME, derive
from jailbreak_env.kernels.compile import Struct, inline, kernel
from jailbreak_env.kernels.legal import forbid_all, is_legal, lowest_bit, without_lowest_bit

REFUSED, MOVED, SCORED = 0, 1, 2
BLOCK = 64  # games that are played out together, few enough to stay in the fastest cache


@inline
def pay(state: Struct, point_value: float, for_win: bool, rewards: np.ndarray, row: int) -> None:
    """Add the rewards for the points just scored. They sum to zero over the seats."""
    players = state.num_players
    if not for_win:
        total = 0
        for seat in range(players):
            total += state.points[seat]
        for seat in range(players):
            others = (total - state.points[seat]) / (players - 1)
            rewards[row, seat] += (state.points[seat] - others) * point_value
    elif state.is_over and not state.truncated:
        best, winners = -np.inf, 0
        for seat in range(players):
            best = max(best, state.scores[seat] * point_value)
        for seat in range(players):
            winners += state.scores[seat] * point_value == best
        for seat in range(players):
            share = (state.scores[seat] * point_value == best) / winners
            rewards[row, seat] += (share * players - 1) / (players - 1)


@inline
def move(state: Struct, action: int, detail: int) -> bool:
    state.last_action = action
    state.last_seat = state.to_move
    return hooks.apply(state, action, detail)


@inline
def begin(state: Struct, seed: Any) -> None:
    state.seed = seed
    state.shuffles = 0
    state.last_action = -1
    state.last_seat = 0
    state.is_over = False
    state.truncated = False
    for seat in range(len(state.scores)):
        state.scores[seat] = 0
        state.points[seat] = 0
    hooks.start(state, seed)


@inline
def conceal(state: Struct, seat: int) -> None:
    state.seed = 0
    if seat != state.to_move:
        forbid_all(state)
    hooks.hide(state, seat)


@inline
def clear(table: np.ndarray, row: int) -> None:
    for column in range(table.shape[1]):
        table[row, column] = 0


@inline
def mark_legal(state: Struct, masks: np.ndarray, row: int) -> None:
    for word in range(len(state.legal)):
        bits = state.legal[word]
        while bits:
            masks[row, 64 * word + lowest_bit(bits)] = 1
            bits = without_lowest_bit(bits)


@kernel
def start_games(states: np.ndarray, rows: np.ndarray, seeds: np.ndarray) -> None:
    for i in range(len(rows)):
        begin(states[rows[i]], seeds[i])


@kernel
def step_one(states: np.ndarray, action: int, detail: int) -> int:
    if not is_legal(states[0], action):
        return REFUSED
    return SCORED if move(states[0], action, detail) else MOVED


@kernel
def pay_one(states: np.ndarray, point_value: float, for_win: bool, rewards: np.ndarray) -> None:
    pay(states[0], point_value, for_win, rewards, 0)


@kernel
def observe_one(states: np.ndarray, seat: int, observation: np.ndarray, mask: np.ndarray) -> None:
    """Fill a zeroed observation record and a zeroed flat mask."""
    hooks.observe(states[0], seat, observation[0])
    if seat == states[0].to_move:
        mark_legal(states[0], mask.reshape(1, -1), 0)


@kernel
def hide_one(states: np.ndarray, seat: int) -> None:
    conceal(states[0], seat)


@kernel
def sample_games(states: np.ndarray, seeds: np.ndarray) -> None:
    """Turn concealed states into playable ones."""
    for i in range(len(states)):
        states[i].seed = derive(seeds[i], NEXT_GAME)
        hooks.sample(states[i], seeds[i])


@kernel
def flag_illegal(states: np.ndarray, rows: np.ndarray, actions: np.ndarray, out: np.ndarray) -> int:
    """Flag the illegal actions, and count them."""
    count = 0
    for i in range(len(rows)):
        out[i] = not is_legal(states[rows[i]], actions[i])
        count += out[i]
    return count


@kernel
def step_rows(
    states: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    point_value: float,
    for_win: bool,
    rewards: np.ndarray,
    luck: np.ndarray,
) -> None:
    """Make moves that are known to be legal."""
    for i in range(len(rows)):
        row = rows[i]
        luck[row] += np.uint64(1)
        if move(states[row], actions[i], 0):
            pay(states[row], point_value, for_win, rewards, row)


@kernel
def observe_movers(states: np.ndarray, observations: np.ndarray, masks: np.ndarray) -> None:
    """Fill zeroed observation records and masks for each game's seat to move."""
    for i in range(len(states)):
        hooks.observe(states[i], states[i].to_move, observations[i])
        mark_legal(states[i], masks, i)


@kernel
def observe_seats(
    states: np.ndarray,
    rows: np.ndarray,
    seats: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
) -> None:
    for i in range(len(rows)):
        state, seat = states[rows[i]], seats[rows[i]]
        hooks.observe(state, seat, observations[i])
        if seat == state.to_move:
            mark_legal(state, masks, i)


@kernel
def reveal_games(states: np.ndarray, hidden: np.ndarray) -> None:
    for i in range(len(states)):
        hooks.reveal(states[i], hidden[i])


@kernel
def conceal_rows(
    states: np.ndarray, rows: np.ndarray, luck: np.ndarray, views: np.ndarray, seeds: np.ndarray
) -> None:
    """Copy out what each game's seat to move may know, with the random bits for its decision."""
    for i in range(len(rows)):
        views[i] = states[rows[i]]
        conceal(views[i], views[i].to_move)
        seeds[i] = derive(luck[rows[i]], 0)


@kernel
def baseline_actions(states: np.ndarray, which: int, seeds: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(states)):
        out[i] = hooks.baseline(states[i], which, seeds[i])


@kernel
def play_baselines(
    states: np.ndarray,
    baselines: np.ndarray,
    point_value: float,
    for_win: bool,
    rewards: np.ndarray,
    luck: np.ndarray,
) -> int:
    """Play each game until it ends or reaches a seat whose baseline is -1. Count the decisions."""
    decisions = 0
    rows, actions = np.empty(BLOCK, np.int64), np.empty(BLOCK, np.int64)
    for first in range(0, len(states), BLOCK):
        waiting = min(BLOCK, len(states) - first)
        for i in range(waiting):
            rows[i] = first + i
        while waiting:
            # All choose, then all move: the processor overlaps work on independent games.
            moving = 0
            for i in range(waiting):
                row = rows[i]
                state = states[row]
                which = baselines[row, state.to_move]
                if not state.is_over and which >= 0:
                    rows[moving] = row
                    actions[moving] = hooks.baseline(state, which, derive(luck[row], 0))
                    moving += 1
            for i in range(moving):
                row = rows[i]
                luck[row] += np.uint64(1)
                if move(states[row], actions[i], 0):
                    pay(states[row], point_value, for_win, rewards, row)
            decisions += moving
            waiting = moving
    return decisions


@kernel
def step_batch(
    states: np.ndarray,
    actions: np.ndarray,
    point_value: float,
    for_win: bool,
    records: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
    to_move: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    scores: np.ndarray,
    forfeited: np.ndarray,
) -> int:
    """Move every game, restart those that end, and overwrite the outputs.

    `records` is the memory of `observations`. A game that is over on arrival was forfeited, and
    has its rewards already. Returns -1, or the first game with an illegal action, and then
    nothing has changed.
    """
    for i in range(len(states)):
        if not states[i].is_over and not is_legal(states[i], actions[i]):
            return i
    for i in range(len(states)):
        state = states[i]
        forfeited[i] = state.is_over
        if not state.is_over:
            clear(rewards, i)
            if move(state, actions[i], 0):
                pay(state, point_value, for_win, rewards, i)
        for seat in range(state.num_players):
            scores[i, seat] = state.scores[seat]
        terminated[i] = state.is_over and not state.truncated
        truncated[i] = state.truncated
        if state.is_over:
            begin(state, derive(state.seed, NEXT_GAME))
        to_move[i] = state.to_move
        # Cleared row by row, the outputs pass through the cache once and not twice.
        clear(observations, i)
        clear(masks, i)
        hooks.observe(state, state.to_move, records[i])
        mark_legal(state, masks, i)
    return -1
