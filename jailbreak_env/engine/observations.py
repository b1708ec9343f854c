"""From states to the arrays that learners read."""

from typing import Any

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import seeing
from jailbreak_env.kernels.compile import EntryPoints

FIRST = np.zeros(1, np.int64)  # the rows of an array of one game
NONE = np.zeros(0, np.int64)  # no rows, seats or actions
# NumPy takes these more quickly than the types.
FLOAT32, INT8, INT64, UINT64 = map(np.dtype, ("float32", "int8", "int64", "uint64"))

_observe_one = EntryPoints(seeing.observe_one)
_observe_movers = EntryPoints(seeing.observe_movers)


def legal_actions(state: Any) -> list[int]:
    """Those of a state, or of an array of one."""
    bits = int.from_bytes(state["legal"].tobytes(), "little")
    actions = []
    while bits:
        actions.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return actions


def movers(states: np.ndarray) -> np.ndarray:
    return states["to_move"].astype(np.int64)


def observe(spec: GameSpec, states: np.ndarray, seat: int) -> tuple[np.ndarray, np.ndarray]:
    """A seat's observation and action mask, from an array of one state."""
    observation = np.empty(spec.observation.size, FLOAT32)
    mask = np.empty(spec.num_actions, INT8)
    _observe_one[spec](states, seat, observation, mask)
    return observation, mask


def observe_seats(
    spec: GameSpec, states: np.ndarray, rows: np.ndarray, seats: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The observations and action masks of one seat in each of these games."""
    observations = np.empty((len(rows), spec.observation.size), np.float32)
    masks = np.empty((len(rows), spec.num_actions), np.int8)
    seeing.observe_seats(states, rows, seats, observations, masks)
    return observations, masks


def observe_movers(spec: GameSpec, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    observations = np.empty((len(states), spec.observation.size), FLOAT32)
    masks = np.empty((len(states), spec.num_actions), INT8)
    _observe_movers[spec](np.ascontiguousarray(states), observations, masks)
    return observations, masks


def whole_table(spec: GameSpec, states: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """The movers' observations, followed by all that they cannot see."""
    hidden = np.zeros((len(states), spec.hidden.size), np.float32)
    seeing.reveal_games(states, spec.hidden.structs(hidden))
    return np.concatenate([observations, hidden], axis=1)
