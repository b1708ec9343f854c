"""The kernels that start and step games of any kind. None checks its arguments' shapes.

`events` and `lengths` are an event log's arrays. Both are None where no log is kept, and Numba then
compiles a kernel without it. A kernel that finds a log full says so, and Python makes room.
"""

from typing import Any

import numpy as np

from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.chance import NEXT_GAME, POLICIES, derive
from jailbreak_env.kernels.compile import Struct, inline, light_kernel
from jailbreak_env.kernels.legal import is_legal
from jailbreak_env.kernels.payoff import pay
from jailbreak_env.kernels.seeing import clear, mark_legal, see

REFUSED, MOVED, SCORED, LOG_FULL, STOPPED = range(5)
BLOCK = 64  # games that are played out together, few enough to stay in the fastest cache


@inline
def begin(state: Struct, seed: Any) -> None:
    state.seed = seed
    state.shuffles = 0
    state.last_action = -1
    state.last_seat = 0
    state.is_over = state.truncated = state.forfeited = False
    for seat in range(len(state.scores)):
        state.scores[seat] = 0
        state.points[seat] = 0
    hooks.start(state, seed)


@inline
def move(state: Struct, action: int, detail: int, events: Any, lengths: Any, row: int) -> bool:
    """Make and log a legal move, and return whether points were scored."""
    state.last_action = action
    state.last_seat = state.to_move
    if events is None:
        return hooks.apply(state, action, detail)
    event = events[row, lengths[row]]
    lengths[row] += 1
    event.seat = state.to_move
    event.action = action
    return hooks.apply_noting(state, action, detail, event)


@inline
def is_full(events: Any, lengths: Any, row: int) -> bool:
    if events is None:
        return False
    return lengths[row] >= events.shape[1]


@light_kernel
def start_games(states: np.ndarray, rows: np.ndarray, seeds: np.ndarray) -> None:
    for i in range(len(rows)):
        begin(states[rows[i]], seeds[i])


@light_kernel
def sample_games(states: np.ndarray, seeds: np.ndarray) -> None:
    """Turn concealed states into playable ones."""
    for i in range(len(states)):
        states[i].seed = derive(seeds[i], NEXT_GAME)
        hooks.sample(states[i], seeds[i])


@light_kernel
def step_one(states: np.ndarray, action: int, detail: int, events: Any, lengths: Any) -> int:
    if not is_legal(states[0], action):
        return REFUSED
    if is_full(events, lengths, 0):
        return LOG_FULL
    return SCORED if move(states[0], action, detail, events, lengths, 0) else MOVED


@light_kernel
def flag_illegal(states: np.ndarray, rows: np.ndarray, actions: np.ndarray, out: np.ndarray) -> int:
    """Flag the illegal actions, and count them."""
    count = 0
    for i in range(len(rows)):
        out[i] = not is_legal(states[rows[i]], actions[i])
        count += out[i]
    return count


@light_kernel
def step_rows(
    states: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    details: np.ndarray,
    point_value: float,
    for_win: bool,
    rewards: np.ndarray,
    policy_seeds: np.ndarray,
    events: Any,
    lengths: Any,
) -> int:
    """Move all these games, or none. `details` is empty if no move has one."""
    for i in range(len(rows)):
        if not is_legal(states[rows[i]], actions[i]):
            return REFUSED
        if is_full(events, lengths, rows[i]):
            return LOG_FULL
    for i in range(len(rows)):
        row = rows[i]
        policy_seeds[row] += np.uint64(1)
        if move(states[row], actions[i], details[i] if len(details) else 0, events, lengths, row):
            pay(states[row], point_value, for_win, rewards, row)
    return MOVED


@light_kernel
def waiting_for(states: np.ndarray, seating: np.ndarray, player: int, rows: np.ndarray) -> int:
    """List in `rows` the games in which this player is to move, and count them."""
    count = 0
    for row in range(len(states)):
        if seating[row, states[row].to_move] == player and not states[row].is_over:
            rows[count] = row
            count += 1
    return count


@light_kernel
def baseline_actions(states: np.ndarray, which: int, seeds: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(states)):
        out[i] = hooks.baseline(states[i], which, seeds[i])


@light_kernel
def play_baselines(
    states: np.ndarray,
    baselines: np.ndarray,
    point_value: float,
    for_win: bool,
    rewards: np.ndarray,
    policy_seeds: np.ndarray,
    events: Any,
    lengths: Any,
    scratch: np.ndarray,
) -> tuple[int, bool]:
    """Play each game until it ends or reaches a seat whose baseline is -1.

    Returns the number of decisions, and whether a game stopped short because its log is full.
    `scratch` has room for two blocks.
    """
    decisions, full = 0, False
    rows, actions = scratch[:BLOCK], scratch[BLOCK:]
    for first in range(0, len(baselines), BLOCK):
        waiting = min(BLOCK, len(baselines) - first)
        for i in range(waiting):
            rows[i] = first + i
        while waiting:
            # All choose, then all move: the processor overlaps work on independent games.
            moving = 0
            for i in range(waiting):
                row = rows[i]
                state = states[row]
                which = baselines[row, state.to_move]
                if state.is_over or which < 0:
                    continue
                if is_full(events, lengths, row):
                    full = True
                    continue
                rows[moving] = row
                actions[moving] = hooks.baseline(state, which, derive(policy_seeds[row], 0))
                moving += 1
            for i in range(moving):
                row = rows[i]
                policy_seeds[row] += np.uint64(1)
                if move(states[row], actions[i], 0, events, lengths, row):
                    pay(states[row], point_value, for_win, rewards, row)
            decisions += moving
            waiting = moving
    return decisions, full


@light_kernel
def step_learner(
    states: np.ndarray,
    action: int,
    baselines: np.ndarray,
    point_value: float,
    for_win: bool,
    rewards: np.ndarray,
    policy_seeds: np.ndarray,
    events: np.ndarray,
    lengths: np.ndarray,
    observation: np.ndarray,
    mask: np.ndarray,
) -> int:
    """One game's move and its baselines' answers, in one call: a call costs more than a move.

    Returns MOVED, having observed, if the mover is to move again and nobody has scored. Any other
    outcome leaves the rest of the step to Python.
    """
    state, seat = states[0], states[0].to_move
    if not is_legal(state, action) or is_full(events, lengths, 0):
        return REFUSED
    while True:
        policy_seeds[0] += np.uint64(1)
        if move(state, action, 0, events, lengths, 0):
            pay(state, point_value, for_win, rewards, 0)
            return SCORED
        if state.to_move == seat:
            see(state, seat, observation, mask)
            return MOVED
        if baselines[0, state.to_move] < 0 or is_full(events, lengths, 0):
            return STOPPED
        action = hooks.baseline(state, baselines[0, state.to_move], derive(policy_seeds[0], 0))


@light_kernel
def step_batch(
    states: np.ndarray,
    actions: np.ndarray,
    point_value: float,
    for_win: bool,
    policy_seeds: np.ndarray,
    events: Any,
    lengths: Any,
    structs: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
    to_move: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    scores: np.ndarray,
    forfeited: np.ndarray,
) -> int:
    """Move every game, restart those that end, and overwrite the outputs. The log must have room.

    `structs` is the memory of `observations`, cast once for all games. A game that is over on
    arrival was forfeited, and has its rewards already. Returns -1, or the first game with an
    illegal action, and then nothing has changed.
    """
    for i in range(len(states)):
        if not states[i].is_over and not is_legal(states[i], actions[i]):
            return i
    for i in range(len(states)):
        state = states[i]
        forfeited[i] = state.is_over
        if not state.is_over:
            clear(rewards[i])
            policy_seeds[i] += np.uint64(1)
            if move(state, actions[i], 0, events, lengths, i):
                pay(state, point_value, for_win, rewards, i)
        for seat in range(state.num_players):
            scores[i, seat] = state.scores[seat]
        terminated[i] = state.is_over and not state.truncated
        truncated[i] = state.truncated
        if state.is_over:
            begin(state, derive(state.seed, NEXT_GAME))
            policy_seeds[i] = derive(state.seed, POLICIES)
            if lengths is not None:
                lengths[i] = 0
        to_move[i] = state.to_move
        clear(observations[i])
        clear(masks[i])
        hooks.observe(state, state.to_move, structs[i])
        mark_legal(state, masks[i])
    return -1
