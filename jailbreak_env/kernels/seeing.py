"""The kernels that work out what a seat sees, in any game. None checks its arguments' shapes."""

import numpy as np

from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.chance import derive
from jailbreak_env.kernels.compile import Struct, inline, kernel
from jailbreak_env.kernels.legal import forbid_all, lowest_bit, without_lowest_bit


@inline
def clear(array: np.ndarray, row: int) -> None:
    for column in range(array.shape[1]):
        array[row, column] = 0


@inline
def mark_legal(state: Struct, masks: np.ndarray, row: int) -> None:
    for word in range(len(state.legal)):
        bits = state.legal[word]
        while bits:
            masks[row, 64 * word + lowest_bit(bits)] = 1
            bits = without_lowest_bit(bits)


@inline
def conceal(state: Struct, seat: int) -> None:
    state.seed = 0
    if seat != state.to_move:
        forbid_all(state)
    hooks.hide(state, seat)


# Observations. Each kernel fills arrays that arrive zeroed.


@kernel
def observe_one(states: np.ndarray, seat: int, observation: np.ndarray, mask: np.ndarray) -> None:
    hooks.observe(states[0], seat, observation[0])
    if seat == states[0].to_move:
        mark_legal(states[0], mask.reshape(1, -1), 0)


@kernel
def observe_seats(
    states: np.ndarray,
    rows: np.ndarray,
    seats: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
) -> None:
    for i in range(len(rows)):
        state = states[rows[i]]
        hooks.observe(state, seats[i], observations[i])
        if seats[i] == state.to_move:
            mark_legal(state, masks, i)


@kernel
def reveal_games(states: np.ndarray, hidden: np.ndarray) -> None:
    for i in range(len(states)):
        hooks.reveal(states[i], hidden[i])


@kernel
def observe_events(
    states: np.ndarray,
    rows: np.ndarray,
    seats: np.ndarray,
    events: np.ndarray,
    lengths: np.ndarray,
    structs: np.ndarray,
    vectors: np.ndarray,
) -> None:
    """Overwrite `structs[i]` with a game's last events, newest last. `vectors` is its memory."""
    window = structs.shape[1]
    for i in range(len(rows)):
        row = rows[i]
        clear(vectors, i)
        for age in range(1, min(window, lengths[row]) + 1):
            event = events[row, lengths[row] - age]
            hooks.observe_event(states[row], event, seats[i], structs[i, window - age])


# Views


@kernel
def conceal_one(states: np.ndarray, seat: int) -> None:
    conceal(states[0], seat)


@kernel
def conceal_rows(
    states: np.ndarray,
    rows: np.ndarray,
    policy_seeds: np.ndarray,
    views: np.ndarray,
    seeds: np.ndarray,
) -> None:
    """Copy out what each game's seat to move may know, with the random bits for its decision."""
    for i in range(len(rows)):
        views[i] = states[rows[i]]
        conceal(views[i], views[i].to_move)
        seeds[i] = derive(policy_seeds[rows[i]], 0)


@kernel
def conceal_events(
    states: np.ndarray,
    rows: np.ndarray,
    seats: np.ndarray,
    events: np.ndarray,
    lengths: np.ndarray,
    out: np.ndarray,
) -> None:
    """Copy out each game's events as a seat saw them."""
    for i in range(len(rows)):
        row = rows[i]
        for index in range(lengths[row]):
            out[i, index] = events[row, index]
            hooks.hide_event(states[row], out[i, index], seats[i])
