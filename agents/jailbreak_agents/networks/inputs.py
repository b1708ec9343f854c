"""From observations and masks to what a network reads, in training and in play alike."""

from typing import Literal, NamedTuple

import numpy as np

from jailbreak_agents.networks import afterstates, features, lookahead
from jailbreak_agents.networks.mirror import (
    MIRRORED_ACTIONS,
    MIRRORED_EVENT,
    MIRRORED_OBSERVATION,
    leans_high,
)
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.encoding import OBSERVATION

# Numba compiles no branch that a None rules out, and each set of features takes it seconds.
Wanted = Literal[True] | None

NO_HISTORY = np.zeros((0, 0, 0), np.float32)

_SEEN, _MOVE = OBSERVATION.dtype, features.MOVE.dtype
_HAND_AHEAD, _MOVE_AHEAD = lookahead.HAND.dtype, lookahead.MOVE.dtype
_TABLE_AFTER, _MOVE_AFTER = afterstates.TABLE.dtype, afterstates.MOVE.dtype
_PLAIN_SIZE, _AHEAD_SIZES = features.MOVE.size, (lookahead.HAND.size, lookahead.MOVE.size)
_AFTER_SIZES = afterstates.TABLE.size, afterstates.MOVE.size


class Moves(NamedTuple):
    """The legal moves of many decisions, in order of decision."""

    rows: np.ndarray  # each move's decision
    actions: np.ndarray
    starts: np.ndarray  # each decision's first move, and last the number of moves


class Encoded(NamedTuple):
    """Decisions as a network sees them: through the mirror, where `flips` says so."""

    observation: np.ndarray
    history: np.ndarray
    hand_features: np.ndarray  # or for afterstates, those of the table
    flips: np.ndarray
    move_actions: np.ndarray  # this and the next: one row for each of the `Moves`
    move_features: np.ndarray


@kernel
def list_moves(masks: np.ndarray) -> Moves:
    starts = np.zeros(len(masks) + 1, np.int64)
    for row in range(len(masks)):
        count = 0
        for action in range(masks.shape[1]):
            count += masks[row, action] != 0
        starts[row + 1] = starts[row] + count
    rows, actions = np.empty(starts[-1], np.int64), np.empty(starts[-1] + 1, np.int64)
    move = np.uint64(0)
    for row in range(len(masks)):
        for action in range(masks.shape[1]):
            actions[move] = action  # kept only if legal: writing is cheaper than branching
            move += np.uint64(masks[row, action] != 0)
        rows[starts[row] : starts[row + 1]] = row
    return Moves(rows, actions[:-1], starts)


@kernel
def encode(
    observations: np.ndarray,
    histories: np.ndarray,
    moves: Moves,
    mirror: bool,
    plain: Wanted,
    ahead: Wanted,
    after: Wanted,
) -> Encoded:
    """The last three ask for the features of `features`, `lookahead` or `afterstates`."""
    count, hand_size, move_size = len(observations), 0, 0
    if plain is not None:
        move_size = _PLAIN_SIZE
    if ahead is not None:
        hand_size, move_size = _AHEAD_SIZES
    if after is not None:
        hand_size, move_size = _AFTER_SIZES
    out = Encoded(
        observations.copy(),
        histories.copy(),
        np.zeros((count, hand_size), np.float32),
        np.zeros(count, np.bool_),
        moves.actions.copy(),
        np.zeros((len(moves.actions), move_size), np.float32),
    )
    if not mirror and not move_size:  # as in every game but 1 A.M. Jailbreak
        return out
    seen = np.frombuffer(out.observation, _SEEN)
    for row in range(count):
        first, last = moves.starts[row], moves.starts[row + 1]
        actions, described = out.move_actions[first:last], out.move_features[first:last]
        if mirror and leans_high(seen[row]):
            out.flips[row] = True
            for column in range(len(MIRRORED_OBSERVATION)):
                source = np.uint64(MIRRORED_OBSERVATION[column])
                out.observation[row, column] = observations[row, source]
            for event in range(histories.shape[1]):
                for column in range(len(MIRRORED_EVENT)):
                    out.history[row, event, column] = histories[row, event, MIRRORED_EVENT[column]]
            for move in range(len(actions)):
                actions[move] = MIRRORED_ACTIONS[actions[move]]
        if plain is not None:
            features.describe(seen[row], actions, np.frombuffer(described, _MOVE))
        if ahead is not None:
            hand = np.frombuffer(out.hand_features[row], _HAND_AHEAD)[0]
            lookahead.describe(seen[row], actions, hand, np.frombuffer(described, _MOVE_AHEAD))
        if after is not None:
            table = np.frombuffer(out.hand_features[row], _TABLE_AFTER)[0]
            afterstates.describe(seen[row], actions, table, np.frombuffer(described, _MOVE_AFTER))
    return out


@kernel
def pick_moves(logits: np.ndarray, starts: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Sample one move for each decision by softmax, given a uniform chance in 0..1 for each."""
    picks = best_moves(logits, starts)
    for row in range(len(picks)):
        top, total = logits[picks[row]], 0.0
        for move in range(starts[row], starts[row + 1]):
            total += np.exp(logits[move] - top)
        left = chances[row] * total
        for move in range(starts[row], starts[row + 1]):
            left -= np.exp(logits[move] - top)
            if left < 0:
                picks[row] = move
                break
    return picks


@kernel
def best_moves(logits: np.ndarray, starts: np.ndarray) -> np.ndarray:
    picks = starts[:-1].copy()
    for row in range(len(picks)):
        for move in range(starts[row], starts[row + 1]):
            if logits[move] > logits[picks[row]]:
                picks[row] = move
    return picks
