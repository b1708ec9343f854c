"""Our networks' forward pass, compiled. Most inputs of a layer are zero, and are skipped.

Each decision is worked out alone, so its result does not depend on what it is batched with.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from jailbreak_agents.features.encoding import FeatureSet, encode
from jailbreak_agents.networks.inputs import (
    REWARD_SCALE,
    TEMPERATURE,
    Design,
    Moves,
    best_moves,
    pick_moves,
)
from jailbreak_agents.networks.lanes import load, most, store
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.compile import Struct, inline, instruction, kernel
from jailbreak_env.kernels.legal import count_legal, nth_legal

STACKS = ("trunk", "policy", "moves", "value")
TRUNK, POLICY, MOVES, VALUE = range(len(STACKS))
BLOCK = 64
_WORD, _LANE, _FLOATS = ir.IntType(BLOCK), ir.IntType(32), ir.VectorType(ir.FloatType(), BLOCK)


def pack(
    spec: GameSpec, design: Design, weights: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """`lay_out`, after a check that the weights fit the game and the design."""

    def widths_of(stack: int, width: int) -> list[int]:
        """Those of the layers `name.0`, `name.1`, ..., after that of their input."""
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
            widths.append(len(bias))
        return widths

    hidden = widths_of(TRUNK, design.trunk_inputs(spec))[-1]
    policy, value = widths_of(POLICY, hidden), widths_of(VALUE, hidden)
    fits = policy[-1] == (design.feature_set.move_size or spec.num_actions)
    if scores_each := design.features in ("plain", "afterstates"):
        moves = widths_of(MOVES, design.feature_set.move_size)
        fits = len(moves) > 2 and moves[-1] == 1 and policy[-1] == moves[1]
    valued = len(value) == 1 if design.values_moves else len(value) > 1 and value[-1] == 1
    if not (fits and valued and len(policy) > 1):
        raise ValueError(f"the network's outputs do not fit {spec.env_id}")
    return lay_out(weights, {STACKS[i]: i for i in (TRUNK, POLICY, VALUE, *[MOVES] * scores_each)})


def lay_out(
    weights: Mapping[str, np.ndarray], stacks: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The weights of these numbered stacks as one vector, and a row for each layer.

    A row holds the layer's stack, its offset, its inputs, its outputs padded to whole blocks, and
    whether ReLU follows. At the offset lies its bias, then its weights for one input after another.
    """
    parts: list[np.ndarray] = []
    layers: list[list[int]] = []
    for name, stack in stacks.items():
        depth = 0
        while (key := f"{name}.{depth}") + ".weight" in weights:
            weight, bias, depth = weights[f"{key}.weight"], weights[f"{key}.bias"], depth + 1
            activated = stack == TRUNK or f"{name}.{depth}.weight" in weights
            matrix = np.pad(np.vstack([bias, weight.T]), [(0, 0), (0, -len(bias) % BLOCK)])
            layers.append([stack, sum(map(len, parts)), len(weight.T), len(matrix.T), activated])
            parts.append(matrix.astype(np.float32).ravel())
    # A load that straddles two cache lines costs double, so the vector begins where one does.
    memory = np.empty(sum(map(len, parts)) + BLOCK, np.float32)
    vector = memory[-memory.ctypes.data % 64 // 4 :][: len(memory) - BLOCK]
    return np.concatenate(parts, out=vector), np.array(layers, np.int64)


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
        activated, columns = layers[layer, 4], x.shape[1]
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
        for j in range(0, out.size * activated, BLOCK):
            store(out, j, most(load(out, j, BLOCK), 0))
        x, context, changes = out, context[:0], False
    return x


@inline
def _differences(rows: np.ndarray) -> np.ndarray:
    """The first row, and then each less the one before."""
    out = np.empty(rows.shape, np.float32)
    for row in range(len(rows)):
        for j in range(np.uint64(rows.shape[1])):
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
    nothing, no, changes = weights[:0], np.bool_(False), features.afterstates
    hidden = run_stack(weights, layers, np.int64(TRUNK), x, nothing, no)
    contexts = run_stack(weights, layers, np.int64(POLICY), hidden, nothing, no)
    scores = np.zeros(len(move_actions), np.float32)
    for row in range(len(x)):
        first, last, context = starts[row], starts[row + 1], contexts[row]
        if layers[-1, 0] == MOVES:
            described = move_features[first:last]
            described = _differences(described) if changes else described
            out = run_stack(weights, layers, np.int64(MOVES), described, context, changes)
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
    count, events = len(observations), histories.shape[1] * histories.shape[2]
    observed = np.empty((count, 0), np.float32) if features.afterstates else seen.observation
    x = np.empty((count, observed.shape[1] + seen.hand_features.shape[1] + events), np.float32)
    column = np.uint64(0)
    for part in (observed, seen.hand_features, seen.history.reshape(count, events)):
        for row in range(count):
            for j in range(np.uint64(part.shape[1])):
                x[row, column + j] = part[row, j]
        column += np.uint64(part.shape[1])
    scale = REWARD_SCALE / TEMPERATURE if features.afterstates else 1.0
    actions, described = seen.move_actions, seen.move_features
    return score_moves(weights, layers, features, x, actions, described, moves.starts, scale)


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
        moves, vector = movers_moves(state), np.zeros((1, observation.itemsize // 4), np.float32)
        hooks.observe(state, state.to_move, np.frombuffer(vector, observation.dtype)[0])
        history = histories[i : i + 1]
        logits, _ = score(weights, layers, vector, history, moves, features, mirror)
        actions[i] = choose_move(moves, logits, sampled, seeds[i])


@inline
def movers_moves(state: Struct) -> Moves:
    count = count_legal(state)
    moves = Moves(np.zeros(count, np.int64), np.empty(count, np.int64), np.zeros(2, np.int64))
    moves.starts[1] = count
    for move in range(count):
        moves.actions[move] = nth_legal(state, move)
    return moves


@inline
def choose_move(moves: Moves, logits: np.ndarray, sampled: bool, seed: Any) -> Any:
    """The action of one decision."""
    if sampled:
        chance = np.full(1, (seed >> np.uint64(11)) * 2.0**-53)
        return moves.actions[pick_moves(logits, moves.starts, chance)[0]]
    return moves.actions[best_moves(logits, moves.starts)[0]]


# The inner loop of a sparse vector times a matrix, on blocks of 64 floats. Numba alone would scan
# for zeros one at a time, and not keep a block's sums in registers. Arrays are contiguous float32,
# and are indexed as if flat. No bounds are checked.


@instruction
def nonzero_bits(_typing: Any, x: Any, _first: Any) -> Any:
    """An integer whose bit i says whether `x[first + i]` is other than 0."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        values = builder.load(_block(builder, _address(context, builder, x, *arguments)), align=4)
        return builder.bitcast(builder.fcmp_unordered("!=", values, _FLOATS(None)), _WORD)

    return types.uint64(x, types.int64), generate


@instruction
def add_products(
    _typing: Any, out: Any, _at: Any, x: Any, _first: Any, _bits: Any, w: Any, _row: Any, _step: Any
) -> Any:
    """For each set bit i: `out[at:][:64] += x[first + i] * w[row + i * step:][:64]`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        target = _block(builder, _address(context, builder, out, *arguments[0:2]))
        factors = _address(context, builder, x, *arguments[2:4])
        matrix = _address(context, builder, w, *arguments[5:7])
        bits = cgutils.alloca_once_value(builder, arguments[4])
        sums = cgutils.alloca_once_value(builder, builder.load(target, align=4))
        with cgutils.for_range(builder, builder.ctpop(arguments[4])):
            left = builder.load(bits)
            index = builder.cttz(left, cgutils.true_bit)
            builder.store(builder.and_(left, builder.sub(left, _WORD(1))), bits)
            factor = builder.load(builder.gep(factors, [index]))
            factor = builder.insert_element(_FLOATS(None), factor, _LANE(0))
            factor = builder.shuffle_vector(factor, factor, ir.VectorType(_LANE, BLOCK)(None))
            row = _block(builder, builder.gep(matrix, [builder.mul(index, arguments[7])]))
            product = builder.fmul(factor, builder.load(row, align=4))
            builder.store(builder.fadd(builder.load(sums), product), sums)
        builder.store(builder.load(sums), target, align=4)

    number = types.int64
    return types.void(out, number, x, number, number, w, number, number), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


def _block(builder: Any, address: Any) -> Any:
    return builder.bitcast(address, _FLOATS.as_pointer())
