"""The weights of `champion-v2`, and its two networks.

Both share a trunk, which reads the position once for each decision. Each then turns the trunk's
output into a context, and puts out coefficients for each candidate. A candidate is one way to end
the turn: an afterstate, which is the state after a shot and a play, and a number of draws. Its
number is `DRAW_COUNTS * afterstate + draws`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jailbreak_agents.ladder.foresight.features import (
    CANDIDATE,
    SIZES_WIDTH,
    describe_cards,
    describe_sizes,
)
from jailbreak_agents.ladder.foresight.solitaire import solved_solitaire
from jailbreak_agents.networks.forward import run_stack
from jailbreak_agents.networks.inputs import REWARD_SCALE, Tensors
from jailbreak_agents.networks.packing import lay_out
from jailbreak_env.kernels.compile import helper, inline
from jailbreak_env.one_am.state import POINT_VALUE

STACKS = ("trunk", "context", "outlook", "scout_context", "scout")  # as the weights are stored
# NumPy's integers, because Numba would compile a function anew for each Python constant.
TRUNK, LARGE_CONTEXT, LARGE, SCOUT_CONTEXT, SCOUT = np.arange(len(STACKS))
DRAW_COUNTS = 3  # a turn ends with 0, 1 or 2 draws
POINT = abs(POINT_VALUE) / REWARD_SCALE  # one point of score, in the networks' unit of value
NO_VALUE = np.float32(-1e9)  # that of something impossible

_CANDIDATE = CANDIDATE.dtype
_CANDIDATE_SIZE = CANDIDATE.size


class Model(NamedTuple):
    """All the constants that the search reads."""

    weights: np.ndarray  # this and the next: as `run_stack` takes them
    layers: np.ndarray
    embeddings: np.ndarray
    solitaire: np.ndarray
    margins: tuple[float, ...]  # by table size: how far a shortlist may trail the scout's best


def make_model(weights: Tensors, margins: Sequence[float]) -> Model:
    """`margins` are in points."""
    vector, layers = lay_out(weights, {name: stack for stack, name in enumerate(STACKS)})
    embeddings = weights["patterns"].astype(np.float32)
    scaled = tuple(margin * POINT for margin in margins)
    return Model(vector, layers, embeddings, solved_solitaire(), scaled)


@inline
def run(model: Model, stack: np.int64, rows: np.ndarray) -> np.ndarray:
    """The output of the trunk, or of a stack that makes a context."""
    return run_stack(model.weights, model.layers, stack, rows, model.weights[:0], np.False_)


@helper
def predict(
    model: Model,
    stack: np.int64,
    context: np.ndarray,
    afterstates: np.ndarray,
    candidates: np.ndarray,
    seat: int,
    unseen: int | np.int64,
) -> np.ndarray:
    """A row of coefficients for each candidate, from the LARGE network or from the SCOUT."""
    rows = np.zeros((len(candidates), _CANDIDATE_SIZE), np.float32)
    records = np.frombuffer(rows, _CANDIDATE)
    previous = -1
    for row in range(len(candidates)):
        place = candidates[row] // DRAW_COUNTS
        describe_sizes(afterstates[place], seat, candidates[row] % DRAW_COUNTS, records[row])
        if stack == LARGE and place == previous:  # the rest does not depend on the draws
            for column in range(SIZES_WIDTH, _CANDIDATE_SIZE):
                rows[row, column] = rows[row - 1, column]
        elif stack == LARGE:
            describe_cards(afterstates[place], seat, int(unseen), model.solitaire, records[row])
        previous = place
    return run_stack(model.weights, model.layers, stack, rows, context, np.False_)
