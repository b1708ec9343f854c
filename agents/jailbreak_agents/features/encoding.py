"""A decision as a network sees it: through the mirror, and with one set of features.

The rules are the same when every value v is read as 9 - v. The mirror shows a network only hands
that lean low, so that it has half as much to learn.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from jailbreak_agents.features import afterstates, basic, lookahead
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec
from jailbreak_env.kernels.compile import Struct, inline, kernel
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.one_am.actions import DRAW_CELL, GROUPS, PASS, SHOOT
from jailbreak_env.one_am.encoding import HIDDEN, OBSERVATION
from jailbreak_env.one_am.events import HISTORY
from jailbreak_env.one_am.state import NUM_ACTIONS, VALUES


class FeatureSet(NamedTuple):
    """Kernels are compiled for its type, and so for no other set: each takes Numba seconds."""

    move: np.ndarray  # empty, and lends the type of a move's record
    move_size: int = 0
    decision_size: int = 0
    afterstates: bool = False  # it describes whole positions, which need no observation beside it


def _feature_set(move: Layout, decision_size: int = 0, afterstates: bool = False) -> FeatureSet:
    return FeatureSet(np.zeros(0, move.dtype), move.size, decision_size, afterstates)


FEATURE_SETS = {
    "": FeatureSet(np.zeros(0)),
    "basic": _feature_set(basic.MOVE),
    "lookahead": _feature_set(lookahead.MOVE, lookahead.HAND.size),
    "afterstates": _feature_set(afterstates.MOVE, afterstates.TABLE.size, afterstates=True),
}


def has_features(spec: GameSpec) -> bool:
    """Whether a game has move features and a mirror."""
    return spec.name == MAIN_GAME


def columns_between_rounds(spec: GameSpec, features: FeatureSet) -> list[slice]:
    """The inputs that tell of other rounds, and so are always 0 in a game of one."""
    layout = afterstates.TABLE if features.afterstates else spec.observation
    names = {"round", "scores", "rounds_left", "leads"}
    return [columns for name, columns in layout.slices.items() if name in names]


def _mirrored(layout: Layout, *names: str) -> np.ndarray:
    order = np.arange(layout.size)
    for name in names:
        cards = order[layout.slices[name]].reshape(layout.dtype[name].shape)
        cards = cards.T if name == "hand_at_least" else cards
        cards[..., :VALUES] = cards[..., VALUES - 1 :: -1].copy()
    return order


def _mirrored_actions() -> np.ndarray:
    order = np.arange(NUM_ACTIONS)
    order[:PASS] = [GROUPS.index(tuple(VALUES + 1 - v for v in group[::-1])) for group in GROUPS]
    for first in (SHOOT, DRAW_CELL):
        order[first : first + VALUES] = np.arange(first, first + VALUES)[::-1]
    return order


MIRRORED_OBSERVATION = _mirrored(
    OBSERVATION,
    *("hand", "hand_at_least", "cell", "tunnel", "tunnel_shots", "played", "unseen", "known"),
)
MIRRORED_HANDS = _mirrored(HIDDEN, "hands")[HIDDEN.slices["hands"]]
MIRRORED_EVENT = _mirrored(HISTORY, "cards", "leaders", "refill")
MIRRORED_ACTIONS = _mirrored_actions()
_SEEN = OBSERVATION.dtype
LEAN = np.array([-113, -79, -47, -17, 17, 47, 79, 113], np.float32)  # hardly any hand sums to 0


@inline
def leans_high(seen: Struct) -> bool:
    lean = np.float32(0)
    for card in range(VALUES):
        lean += seen.hand[card] * LEAN[card]
    return bool(lean > 0)


def describe(
    features: FeatureSet, seen: Struct, actions: np.ndarray, decision: np.ndarray, moves: np.ndarray
) -> None:
    """In a kernel: the `describe` of that set's module."""


@overload(describe, strict=False, jit_options={"forceinline": True})
def _describe_for(features: Any, seen: Any, actions: Any, decision: Any, moves: Any) -> Any:
    for module in (basic, lookahead, afterstates):
        if features[0].dtype == numba.from_dtype(module.MOVE.dtype):
            fill = module.describe
            break
    else:
        return lambda features, seen, actions, decision, moves: None
    return lambda features, seen, actions, decision, moves: fill(seen, actions, decision, moves)


class Encoded(NamedTuple):
    """Decisions as a network sees them: through the mirror, where the hand leans high."""

    observation: np.ndarray
    history: np.ndarray
    hand_features: np.ndarray  # or for afterstates, those of the table
    move_actions: np.ndarray  # this and the next: one row for each legal move
    move_features: np.ndarray


@kernel
def encode(
    observations: np.ndarray, histories: np.ndarray, moves: Any, features: FeatureSet, mirror: bool
) -> Encoded:
    """`moves` are the decisions' legal ones, as `list_moves` gives them."""
    count = len(observations)
    out = Encoded(
        observations.copy(),
        histories.copy(),
        np.zeros((count, features.decision_size), np.float32),
        moves.actions.copy(),
        np.zeros((len(moves.actions), features.move_size), np.float32),
    )
    if not mirror and not features.move_size:  # as in every game but 1 A.M. Jailbreak
        return out
    seen = np.frombuffer(out.observation, _SEEN)
    for row in range(count):
        first = moves.starts[row]
        last = moves.starts[row + 1]
        actions = out.move_actions[first:last]
        described = out.move_features[first:last]
        if mirror and leans_high(seen[row]):
            for column in range(len(MIRRORED_OBSERVATION)):
                source = np.uint64(MIRRORED_OBSERVATION[column])
                out.observation[row, column] = observations[row, source]
            for event in range(histories.shape[1]):
                for column in range(len(MIRRORED_EVENT)):
                    out.history[row, event, column] = histories[row, event, MIRRORED_EVENT[column]]
            for move in range(len(actions)):
                actions[move] = MIRRORED_ACTIONS[actions[move]]
        describe(features, seen[row], actions, out.hand_features[row], described)
    return out
