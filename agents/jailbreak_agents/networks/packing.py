"""A network's weights, checked and laid out as the kernels of `forward.py` read them."""

import itertools
from collections.abc import Mapping

import numpy as np

from jailbreak_agents.networks.inputs import Design
from jailbreak_agents.networks.lanes import BLOCK, aligned_zeros
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import brief

# A stack is the layers that are stored as `NAME.0`, `NAME.1` and so on.
STACKS = ("trunk", "policy", "moves", "value")
TRUNK, POLICY, MOVES, VALUE = range(len(STACKS))

Weights = Mapping[str, np.ndarray]


def pack(spec: GameSpec, design: Design, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """`lay_out`, after a check that the weights fit the game and the design."""
    move_size = design.feature_set.move_size
    hidden = _widths(weights, TRUNK, design.trunk_inputs(spec))[-1]
    policy = _widths(weights, POLICY, hidden)
    value = _widths(weights, VALUE, hidden)
    stacks = [TRUNK, POLICY, VALUE]
    if design.features in ("basic", "afterstates"):
        stacks.append(MOVES)
        moves = _widths(weights, MOVES, move_size)
        policy_fits = len(moves) > 2 and moves[-1] == 1 and policy[-1] == moves[1]
    else:
        policy_fits = policy[-1] == (move_size or spec.num_actions)
    value_fits = len(value) == 1 if design.scores_are_values else len(value) > 1 and value[-1] == 1
    if not (policy_fits and value_fits and len(policy) > 1):
        raise ValueError(f"the network's outputs do not fit {spec.env_id}")
    return lay_out(weights, {STACKS[stack]: stack for stack in stacks})


def lay_out(weights: Weights, stacks: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Put the layers of these stacks into one vector.

    Args:
        weights: `.weight` and `.bias` of each layer.
        stacks: The number by which `run_stack` is to know each stack, by name.

    Returns:
        The vector, and a row for each layer: its stack, its offset, its inputs, its outputs padded
        to whole blocks, and whether ReLU follows. At the offset lies its bias, and then its weights
        for one input after another.
    """
    parts = []
    layers = []
    offset = 0
    for name, stack in stacks.items():
        keys = _layers_of(weights, name)
        for key in keys:
            matrix = np.vstack([weights[f"{key}.bias"], weights[f"{key}.weight"].T])
            matrix = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % BLOCK)])
            has_relu = stack == TRUNK or key != keys[-1]
            layers.append([stack, offset, len(matrix) - 1, matrix.shape[1], has_relu])
            parts.append(matrix.astype(np.float32).ravel())
            offset += matrix.size
    vector = np.concatenate(parts, out=aligned_zeros(offset, np.float32))
    return vector, np.array(layers, np.int64)


def check_all_used(weights: Mapping[str, object]) -> None:
    """Refuse arrays that a network without move features would play without."""
    layers = [key for stack in (TRUNK, POLICY, VALUE) for key in _layers_of(weights, STACKS[stack])]
    used = {f"{key}.{part}" for key in layers for part in ("weight", "bias")}
    unused = [name for name in weights if name not in used]
    if unused:
        raise ValueError(
            f"the network would play without {brief(unused[0])}: the layers of trunk, policy and "
            "value are each numbered 0, 1, 2 and so on. A torch module can be saved as it is"
        )


def _layers_of(weights: Mapping[str, object], name: str) -> list[str]:
    keys = (f"{name}.{depth}" for depth in itertools.count())
    return list(itertools.takewhile(lambda key: f"{key}.weight" in weights, keys))


def _widths(weights: Weights, stack: int, inputs: int) -> list[int]:
    """The width of a stack's input, and then of each of its layers."""
    widths = [inputs]
    for key in _layers_of(weights, STACKS[stack]):
        weight = weights[f"{key}.weight"]
        bias = weights.get(f"{key}.bias")
        if bias is None or bias.ndim != 1 or weight.shape != (len(bias), widths[-1]):
            raise ValueError(f"layer {key} has shape {weight.shape}, but gets {widths[-1]} inputs")
        for tensor in (weight, bias):
            if tensor.dtype.kind != "f" or not (np.abs(tensor) <= np.finfo("f4").max).all():
                raise ValueError(f"layer {key} holds values that are not finite 32-bit floats")
        widths.append(len(bias))
    return widths
