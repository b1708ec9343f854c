"""The kernels that work out what a seat sees, in any game. None checks its arguments' shapes."""

from typing import Any

import numpy as np

from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.chance import derive
from jailbreak_env.kernels.compile import Struct, index, inline, light_kernel
from jailbreak_env.kernels.legal import forbid_all, lowest_bit, without_lowest_bit


@inline
def clear(vector: np.ndarray) -> None:
    for place in range(len(vector)):
        vector[place] = 0


@inline
def mark_legal(state: Struct, mask: np.ndarray) -> None:
    for word in range(len(state.legal)):
        bits = state.legal[word]
        while bits:
            mask[64 * word + lowest_bit(bits)] = 1
            bits = without_lowest_bit(bits)


@inline
def conceal(state: Struct, seat: int) -> None:
    state.seed = 0
    if seat != state.to_move:
        forbid_all(state)
    hooks.hide(state, seat)


# Observations


@inline
def see(state: Struct, seat: int, observation: np.ndarray, mask: np.ndarray) -> None:
    """Overwrite a seat's observation vector and its action mask."""
    clear(observation)
    clear(mask)
    hooks.observe(state, seat, hooks.as_observation(state, observation))
    if seat == state.to_move:
        mark_legal(state, mask)


@light_kernel
def observe_one(states: np.ndarray, seat: int, observation: np.ndarray, mask: np.ndarray) -> None:
    see(states[0], seat, observation, mask)


@light_kernel
def report_one(
    states: np.ndarray, seat: int, rewards: np.ndarray, observation: np.ndarray, mask: np.ndarray
) -> tuple[float, int, bool]:
    """`observe_one`, which also takes the seat's reward, and tells its score and any ending."""
    see(states[0], seat, observation, mask)
    reward = rewards[0, seat]
    rewards[0, seat] = 0
    return reward, states[0].scores[seat], states[0].is_over


@light_kernel
def observe_seats(
    states: np.ndarray,
    rows: np.ndarray,
    seats: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
) -> None:
    for i in range(len(rows)):
        see(states[rows[i]], seats[i], observations[i], masks[i])


@light_kernel
def observe_movers(states: np.ndarray, observations: np.ndarray, masks: np.ndarray) -> None:
    for i in range(len(states)):
        seat: Any = np.int64(states[i].to_move)  # an int8 would compile `see` a second time
        see(states[i], seat, observations[i], masks[i])


@light_kernel
def reveal_games(states: np.ndarray, hidden: np.ndarray) -> None:
    """Fill zeroed structs with what each game's seat to move cannot see."""
    for i in range(len(states)):
        hooks.reveal(states[i], hidden[i])


@light_kernel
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
        state = states[rows[i]]
        log = events[rows[i]]
        length = lengths[rows[i]]
        seat = seats[i]
        clear(vectors[i])
        out = structs[i]
        for age in range(min(window, length), 0, -1):
            hooks.observe_event(state, log[index(length - age)], seat, out[index(window - age)])


# Views


@light_kernel
def conceal_one(states: np.ndarray, seat: int) -> None:
    conceal(states[0], seat)


@light_kernel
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


@light_kernel
def conceal_events(
    states: np.ndarray,
    rows: np.ndarray,
    seats: np.ndarray,
    events: np.ndarray,
    lengths: np.ndarray,
    out: np.ndarray,
) -> None:
    """Copy out each game's events as a seat saw them; if `seats` is empty, the one to move."""
    for i in range(len(rows)):
        row = rows[i]
        seat = seats[i] if len(seats) else states[row].to_move
        for place in range(lengths[row]):
            out[i, place] = events[row, place]
            hooks.hide_event(states[row], out[i, place], seat)
