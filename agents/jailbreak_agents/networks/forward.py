"""Our networks' forward pass, compiled. Most inputs of a layer are zero, and are skipped.

Each decision is worked out alone, so its result does not depend on what it is batched with.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_agents.networks.afterstates import REWARD_SCALE, TEMPERATURE
from jailbreak_agents.networks.blocks import BLOCK, add_products, nonzero_bits
from jailbreak_agents.networks.design import Design
from jailbreak_agents.networks.inputs import (
    Moves,
    Wanted,
    best_moves,
    encode,
    pick_moves,
)
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.kernels.legal import count_legal, nth_legal

STACKS = ("trunk", "policy", "moves", "value")
TRUNK, POLICY, MOVES, VALUE = range(len(STACKS))
ACTIVATIONS = (None, "relu", "tanh")
RELU, TANH = 1, 2


def pack(
    spec: GameSpec, design: Design, weights: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The checked weights as one vector, and a row for each layer.

    A row holds the layer's stack, its offset, its inputs, its outputs padded to whole blocks, and
    its activation. At the offset lies its bias, and then its weights for one input after another.
    """
    parts: list[np.ndarray] = []
    layers: list[list[int]] = []

    def add(stack: int, width: int) -> list[int]:
        """Returns the widths of the layers `name.0`, `name.1`, ..., after that of their input."""
        widths, name = [width], STACKS[stack]
        while (key := f"{name}.{len(widths) - 1}") + ".weight" in weights:
            weight, bias = weights[f"{key}.weight"], weights.get(f"{key}.bias")
            if bias is None or bias.ndim != 1 or weight.shape != (len(bias), widths[-1]):
                raise ValueError(
                    f"layer {key} has shape {weight.shape}, but gets {widths[-1]} inputs"
                )
            for tensor in (weight, bias):
                if tensor.dtype.kind != "f" or not (np.abs(tensor) <= np.finfo("f4").max).all():
                    raise ValueError(f"layer {key} holds values that are not finite 32-bit floats")
            activated = stack == TRUNK or f"{name}.{len(widths)}.weight" in weights
            activation = ACTIVATIONS.index(design.activation) * activated
            matrix = np.pad(np.vstack([bias, weight.T]), [(0, 0), (0, -len(bias) % BLOCK)])
            layers.append([stack, sum(map(len, parts)), widths[-1], matrix.shape[1], activation])
            parts.append(matrix.astype(np.float32).ravel())
            widths.append(len(bias))
        return widths

    hidden = add(TRUNK, design.trunk_inputs(spec))[-1]
    policy, value = add(POLICY, hidden), add(VALUE, hidden)
    fits = policy[-1] == (design.move_size or spec.num_actions)
    if design.move_features and not design.lookahead:
        moves = add(MOVES, design.move_size)
        fits = len(moves) > 2 and moves[-1] == 1 and policy[-1] == moves[1]
    valued = len(value) == 1 if design.afterstates else len(value) > 1 and value[-1] == 1
    if not (fits and valued and len(policy) > 1):
        raise ValueError(f"the network's outputs do not fit {spec.env_id}")
    return np.concatenate(parts), np.array(layers, np.int64)


@kernel
def run_stack(
    weights: np.ndarray,
    layers: np.ndarray,
    stack: Any,
    x: np.ndarray,
    context: np.ndarray,
    changes: Any,
) -> np.ndarray:
    """Pass rows through a stack's layers. `context`, unless empty, is added to the first.

    With `changes`, a row holds only its difference from the row before, which has more zeros.
    """
    for layer in range(len(layers)):
        if layers[layer, 0] != stack:
            continue
        offset, inputs, width = layers[layer, 1], layers[layer, 2], layers[layer, 3]
        activation, columns = layers[layer, 4], x.shape[1]
        if columns < max(inputs, BLOCK):
            raise ValueError("the rows are too short for this network")
        out, start = np.empty((len(x), width), np.float32), np.uint64(offset)
        for row in range(len(x)):
            # Unsigned indices need no check for a negative value, so these loops vectorise.
            if changes and row:
                for j in range(np.uint64(width)):
                    out[row, j] = out[row - 1, j]
            else:
                for j in range(np.uint64(width)):
                    out[row, j] = weights[start + j]
                for j in range(np.uint64(len(context))):
                    out[row, j] += context[j]
            for done in range(0, inputs, BLOCK):
                first = min(done, columns - BLOCK)  # the last block may overlap the one before
                source, seen = row * columns + first, np.uint64(done - first)
                bits = nonzero_bits(x, source) >> seen << seen
                bits &= ~np.uint64(0) >> np.uint64(max(first + BLOCK - inputs, 0))
                for j in range(0, width, BLOCK):
                    matrix = offset + (1 + first) * width + j
                    add_products(out, row * width + j, x, source, bits, weights, matrix, width)
        flat = out.reshape(-1)
        if activation == RELU:
            for j in range(len(flat)):
                flat[j] = np.float32(0) if flat[j] < 0 else flat[j]
        elif activation == TANH:
            for j in range(len(flat)):
                flat[j] = np.tanh(flat[j])
        x, context, changes = out, context[:0], False
    return x


@kernel
def score(
    weights: np.ndarray,
    layers: np.ndarray,
    observations: np.ndarray,
    histories: np.ndarray,
    moves: Moves,
    mirror: bool,
    plain: Wanted,
    ahead: Wanted,
    after: Wanted,
) -> tuple[np.ndarray, np.ndarray]:
    """A logit for each move, and the trunk's output for each decision."""
    seen = encode(observations, histories, moves, mirror, plain, ahead, after)
    count, events = len(observations), histories.shape[1] * histories.shape[2]
    observed = seen.observation if after is None else np.empty((count, 0), np.float32)
    x = np.empty((count, observed.shape[1] + seen.hand_features.shape[1] + events), np.float32)
    column = np.uint64(0)
    for part in (observed, seen.hand_features, seen.history.reshape(count, events)):
        for row in range(count):
            for j in range(np.uint64(part.shape[1])):
                x[row, column + j] = part[row, j]
        column += np.uint64(part.shape[1])
    nothing, no, changes = weights[:0], np.bool_(False), np.bool_(after is not None)
    hidden = run_stack(weights, layers, np.int64(TRUNK), x, nothing, no)
    contexts = run_stack(weights, layers, np.int64(POLICY), hidden, nothing, no)
    logits = np.zeros(len(moves.rows), np.float32)
    for row in range(len(observations)):
        first, last, context = moves.starts[row], moves.starts[row + 1], contexts[row]
        described = seen.move_features[first:last]
        if after is not None:
            for move in range(len(described) - 1, 0, -1):
                for j in range(np.uint64(described.shape[1])):
                    described[move, j] -= described[move - 1, j]
        if plain is not None or after is not None:
            scores = run_stack(weights, layers, np.int64(MOVES), described, context, changes)
        for move in range(first, last):
            if after is not None:
                logits[move] = scores[move - first, 0] * (REWARD_SCALE / TEMPERATURE)
            elif plain is not None:
                logits[move] = scores[move - first, 0]
            elif ahead is not None:
                for j in range(seen.move_features.shape[1]):
                    logits[move] += context[j] * seen.move_features[move, j]
            else:
                logits[move] = context[seen.move_actions[move]]
    return logits, hidden


@kernel
def choose(
    weights: np.ndarray,
    layers: np.ndarray,
    states: np.ndarray,
    histories: np.ndarray,
    observation: np.ndarray,
    chances: np.ndarray,
    mirror: bool,
    plain: Wanted,
    ahead: Wanted,
    after: Wanted,
) -> np.ndarray:
    """Each mover's action: sampled, or with no `chances` the likeliest.

    `observation` is an empty array that lends its type, the game's observation record.
    """
    actions = np.empty(len(states), np.int64)
    for i in range(len(states)):
        state = states[i]
        count = count_legal(state)
        if count < 2:
            actions[i] = nth_legal(state, 0) if count else 0
            continue
        moves = Moves(np.zeros(count, np.int64), np.empty(count, np.int64), np.zeros(2, np.int64))
        moves.starts[1] = count
        for move in range(count):
            moves.actions[move] = nth_legal(state, move)
        vector = np.zeros((1, observation.itemsize // 4), np.float32)
        hooks.observe(state, state.to_move, np.frombuffer(vector, observation.dtype)[0])
        history = histories[i : i + 1]
        logits, _ = score(weights, layers, vector, history, moves, mirror, plain, ahead, after)
        if len(chances):
            actions[i] = moves.actions[pick_moves(logits, moves.starts, chances[i : i + 1])[0]]
        else:
            actions[i] = moves.actions[best_moves(logits, moves.starts)[0]]
    return actions
