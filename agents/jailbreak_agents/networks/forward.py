"""Our networks' forward pass, compiled. Most inputs of a layer are zero, and are skipped.

Each decision is worked out alone, so its result does not depend on what it is batched with.
`weights` and `layers` are as `packing.lay_out` makes them. Indices in inner loops are unsigned,
because they then need no check for a negative value, and the loops vectorise.
"""

import numpy as np

from jailbreak_agents.features.encoding import FeatureSet, encode
from jailbreak_agents.networks.inputs import (
    REWARD_SCALE,
    TEMPERATURE,
    Moves,
    best_move,
    sample_move,
)
from jailbreak_agents.networks.lanes import BLOCK, load, most, nonzero_bits, store
from jailbreak_agents.networks.packing import MOVES, POLICY, TRUNK
from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.compile import Struct, index, inline, kernel
from jailbreak_env.kernels.legal import count_legal, lowest_bit, nth_legal, without_lowest_bit


@kernel
def run_stack(
    weights: np.ndarray,
    layers: np.ndarray,
    stack: int | np.int64,
    x: np.ndarray,
    context: np.ndarray,
    are_differences: bool | np.bool_,
) -> np.ndarray:
    """Pass the rows of `x` through a stack. `context`, unless empty, is added in its first layer.

    With `are_differences`, a row holds its difference from the row before, which has more zeros.
    """
    for layer in range(len(layers)):
        if layers[layer, 0] != stack:
            continue
        offset = layers[layer, 1]
        inputs = layers[layer, 2]
        width = layers[layer, 3]
        has_relu = layers[layer, 4]
        if x.shape[1] < max(inputs, BLOCK):
            raise ValueError("the rows are too short for this network")
        out = np.empty((len(x), width), np.float32)
        for row in range(len(x)):
            if are_differences and row:
                for j in range(index(width)):
                    out[row, j] = out[row - 1, j]
            else:
                for j in range(index(width)):
                    out[row, j] = weights[index(offset) + j]
                for j in range(index(len(context))):
                    out[row, j] += context[j]
            _add_product(out, row, x, inputs, weights, offset + width)
        if has_relu:
            for j in range(0, out.size, BLOCK):
                store(out, j, most(load(out, j, BLOCK), 0))
        x = out
        context = context[:0]
        are_differences = False
    return x


@inline
def _add_product(
    out: np.ndarray, row: int, x: np.ndarray, inputs: int, weights: np.ndarray, matrix: int
) -> None:
    """`out[row] += x[row, :inputs] @ W`, where W begins at `weights[matrix]`."""
    width = out.shape[1]
    columns = x.shape[1]
    for done in range(0, inputs, BLOCK):
        first = min(done, columns - BLOCK)  # the last block may overlap the one before
        overlap = np.uint64(done - first)
        padding = np.uint64(max(first + BLOCK - inputs, 0))
        nonzero = nonzero_bits(load(x, row * columns + first, BLOCK)) >> overlap << overlap
        nonzero &= ~np.uint64(0) >> padding
        for j in range(0, width, BLOCK):
            sums = load(out, row * width + j, BLOCK)
            left = int(np.int64(nonzero))
            while left:
                column = first + lowest_bit(left)
                left = without_lowest_bit(left)
                block = load(weights, matrix + column * width + j, BLOCK)
                sums = sums + block * x[index(row), index(column)]
            store(out, row * width + j, sums)


@inline
def _differences(rows: np.ndarray) -> np.ndarray:
    """The first row, and then each less the one before."""
    out = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for j in range(index(rows.shape[1])):
            out[row, j] = rows[row, j] - rows[row - 1, j] if row else rows[row, j]
    return out


@kernel
def score_moves(
    weights: np.ndarray,
    layers: np.ndarray,
    features: FeatureSet,
    x: np.ndarray,
    move_actions: np.ndarray,
    move_features: np.ndarray,
    starts: np.ndarray,
    scale: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each move's score, and each decision's trunk output. `x` has the trunk's inputs.

    `scale` multiplies what the `moves` layers put out.
    """
    # NumPy's scalars, because Numba would compile `run_stack` anew for each Python constant.
    no_context = weights[:0]
    hidden = run_stack(weights, layers, np.int64(TRUNK), x, no_context, np.False_)
    contexts = run_stack(weights, layers, np.int64(POLICY), hidden, no_context, np.False_)
    scores = np.zeros(len(move_actions), np.float32)
    for row in range(len(x)):
        first = starts[row]
        last = starts[row + 1]
        context = contexts[row]
        if layers[-1, 0] == MOVES:
            rows = move_features[first:last]
            if features.afterstates:
                rows = _differences(rows)
            out = run_stack(weights, layers, np.int64(MOVES), rows, context, features.afterstates)
            for move in range(first, last):
                scores[move] = out[move - first, 0] * scale
        elif features.move_size:
            for move in range(first, last):
                for j in range(move_features.shape[1]):
                    scores[move] += context[j] * move_features[move, j]
        else:
            for move in range(first, last):
                scores[move] = context[move_actions[move]]
    return scores, hidden


@kernel
def score(
    weights: np.ndarray,
    layers: np.ndarray,
    observations: np.ndarray,
    histories: np.ndarray,
    moves: Moves,
    features: FeatureSet,
    mirror: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """A logit for each move, and the trunk's output for each decision."""
    seen = encode(observations, histories, moves, features, mirror)
    count = len(observations)
    events = histories.shape[1] * histories.shape[2]
    observed = np.empty((count, 0), np.float32) if features.afterstates else seen.observation
    x = np.empty((count, observed.shape[1] + seen.hand_features.shape[1] + events), np.float32)
    column = np.uint64(0)
    for part in (observed, seen.hand_features, seen.history.reshape(count, events)):
        for row in range(count):
            for j in range(index(part.shape[1])):
                x[row, column + j] = part[row, j]
        column += index(part.shape[1])
    scale = REWARD_SCALE / TEMPERATURE if features.afterstates else 1.0
    return score_moves(
        weights, layers, features, x, seen.move_actions, seen.move_features, moves.starts, scale
    )


@kernel
def choose(
    states: np.ndarray,
    seeds: np.ndarray,
    actions: np.ndarray,
    histories: np.ndarray,
    sampled: bool,
    weights: np.ndarray,
    layers: np.ndarray,
    observation: np.ndarray,
    features: FeatureSet,
    mirror: bool,
) -> None:
    """Fill in each mover's action: the likeliest, or one that is `sampled` by its seed.

    `observation` is an empty array that lends its type, the game's observation record.
    """
    for i in range(len(states)):
        state = states[i]
        count = count_legal(state)
        if count < 2:
            actions[i] = nth_legal(state, 0) if count else 0
            continue
        moves = movers_moves(state)
        vector = np.zeros((1, observation.itemsize // 4), np.float32)
        hooks.observe(state, state.to_move, np.frombuffer(vector, observation.dtype)[0])
        logits, _ = score(weights, layers, vector, histories[i : i + 1], moves, features, mirror)
        actions[i] = moves.actions[choose_move(logits, sampled, seeds[i])]


@inline
def movers_moves(state: Struct) -> Moves:
    """The legal moves of one decision."""
    count = count_legal(state)
    moves = Moves(np.zeros(count, np.int64), np.empty(count, np.int64), np.zeros(2, np.int64))
    moves.starts[1] = count
    for move in range(count):
        moves.actions[move] = nth_legal(state, move)
    return moves


@inline
def choose_move(logits: np.ndarray, sampled: bool, seed: np.uint64) -> int:
    """The place of the move that is made, among the logits of one decision."""
    if sampled:
        return sample_move(logits, (seed >> np.uint64(11)) * 2.0**-53)
    return best_move(logits)
