"""From observations and masks to what a network reads: one row for each legal move."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jailbreak_agents.networks import features
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.kernels.layout import Layout


class Moves(NamedTuple):
    """The legal moves of many decisions, in order of decision."""

    rows: np.ndarray  # each move's decision
    actions: np.ndarray
    starts: np.ndarray  # each decision's first move, and last the number of moves


@dataclasses.dataclass(frozen=True)
class MoveFeatures:
    layout: Layout
    fill: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], None]

    def of(self, spec: GameSpec, observations: np.ndarray, moves: Moves) -> np.ndarray:
        out = np.zeros((len(moves.rows), self.layout.size), np.float32)
        seen = spec.observation.records(observations)
        self.fill(seen, moves.rows, moves.actions, self.layout.records(out))
        return out


@dataclasses.dataclass(frozen=True)
class Mirror:
    """A symmetry of the rules. A network sees one side of it only, so it has half to learn."""

    lean: np.ndarray
    observation: np.ndarray
    hands: np.ndarray
    actions: np.ndarray

    def flips(self, observations: np.ndarray) -> np.ndarray:
        return observations @ self.lean > 0


@dataclasses.dataclass(frozen=True)
class Aids:
    """What a game offers a network beyond its observation."""

    move_features: MoveFeatures | None = None
    mirror: Mirror | None = None


_AIDS = {
    "one_am": Aids(
        MoveFeatures(features.MOVE, features.describe_moves),
        Mirror(
            features.LEAN,
            features.MIRRORED_OBSERVATION,
            features.MIRRORED_HANDS,
            features.MIRRORED_ACTIONS,
        ),
    )
}


def aids_for(spec: GameSpec, move_features: bool, mirror: bool) -> Aids:
    """Those of the wanted aids that the game has."""
    offered = _AIDS.get(spec.name, Aids())
    return Aids(
        offered.move_features if move_features else None, offered.mirror if mirror else None
    )


def list_moves(masks: np.ndarray) -> Moves:
    return Moves(*_list_moves(masks, int(np.count_nonzero(masks))))


@kernel
def _list_moves(masks: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, actions = np.empty(count + 1, np.int64), np.empty(count + 1, np.int64)
    starts = np.zeros(len(masks) + 1, np.int64)
    move = 0
    for row in range(len(masks)):
        for action in range(masks.shape[1]):
            actions[move] = action  # kept only if legal: writing is cheaper than branching
            move += masks[row, action] != 0
        rows[starts[row] : move] = row
        starts[row + 1] = move
    return rows[:count], actions[:count], starts


@kernel
def reorder(vectors: np.ndarray, flips: np.ndarray, order: np.ndarray) -> np.ndarray:
    """A copy in which the flipped rows have their columns in `order`."""
    out = vectors.copy()
    for row in np.flatnonzero(flips):
        for column in range(len(order)):
            out[row, column] = vectors[row, np.uint64(order[column])]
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
