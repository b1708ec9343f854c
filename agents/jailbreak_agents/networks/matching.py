"""Which of the user's classes a checkpoint's weights belong to."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from jailbreak_agents import legacy
from jailbreak_agents.code_digests import is_library, is_same_code
from jailbreak_agents.networks.inputs import Design, Tensors, input_arrays
from jailbreak_agents.networks.modules import as_array, as_inputs, set_weights
from jailbreak_agents.networks.user_module import (
    NETWORK_DIGEST,
    UserNetwork,
    build,
    network_digest,
    uncompiled,
)
from jailbreak_agents.users_code import code_name, random_state_kept, random_state_seeded
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import brief, users_code


def find_network(
    makers: Sequence[object],
    spec: GameSpec,
    design: Design,
    weights: Tensors,
    training: Mapping[str, Any],
) -> tuple[object, nn.Module]:
    """Find the network of a checkpoint, whose weights play only with the code that trained them.

    Args:
        makers: What the user gave as `network`, each as `build` takes it.
        spec: The checkpoint's game.
        design: Its design.
        weights: Its weights.
        training: The rest of its description.

    Returns:
        The first of `makers` that has this code, and a module of it that holds the weights.
    """
    stored_name = _short_name(design.module)
    refusals = []
    # The refusal that helps most is that of the class which has the stored name.
    for maker in sorted(makers, key=lambda each: _short_name(code_name(each)) != stored_name):
        try:
            with random_state_kept():
                module = uncompiled(build(maker))
                _check_no_random_constants(module, maker)
            digest = network_digest(module)
            set_weights(module, weights)
            if NETWORK_DIGEST in training:
                _check_same_code(code_name(maker), digest, design.module, training[NETWORK_DIGEST])
            else:
                _check_as_earlier_releases_did(maker, module, spec, design, training)
        except ValueError as error:
            refusals.append(error)
        else:
            return maker, module
    raise refusals[0]


def _check_same_code(name: str, digest: str, stored_name: str, stored: object) -> None:
    if not is_same_code(digest, str(stored)):
        raise ValueError(
            f"{name} is not the code that these weights were trained with, {brief(stored_name)}: "
            "it is another class, it was edited since, or the saved module had other numbers in "
            "its attributes. Give the class as it was, or train anew in another folder. If it "
            "still computes the same, vouch for that with this line in the class: "
            f"digest = {str(stored)[:200]!r}"
        )


def _check_no_random_constants(module: nn.Module, maker: object) -> None:
    """A tensor outside the state dict is not stored, so it must be the same in every build."""
    constants = _unstored_tensors(module)
    if not constants:
        return
    again = _unstored_tensors(uncompiled(build(maker)))
    for name, tensor in constants.items():
        if not np.array_equal(tensor, again[name], equal_nan=True):
            raise ValueError(
                f"{code_name(maker)} draws {name} anew each time that it is built, and its "
                "state_dict lacks it, so no checkpoint can hold it. Use register_buffer"
            )


def _unstored_tensors(module: nn.Module) -> Tensors:
    stored = module.state_dict().keys()
    found = dict(module.named_buffers(remove_duplicate=False))
    for path, layer in module.named_modules():
        if not is_library(type(layer)):
            found |= {f"{path}.{name}".lstrip("."): value for name, value in vars(layer).items()}
    return {
        name: as_array(value) if isinstance(value, Tensor) else value
        for name, value in found.items()
        if name not in stored and _is_numeric_array(value)
    }


def _is_numeric_array(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return isinstance(value, Tensor)


def _check_as_earlier_releases_did(
    maker: object, module: nn.Module, spec: GameSpec, design: Design, training: Mapping[str, Any]
) -> None:
    network = UserNetwork(module, spec, design).eval()
    name = code_name(maker)

    def answer(*seen: np.ndarray) -> list[list[float]]:
        inputs = as_inputs(input_arrays(design, *seen)[0])
        with users_code(f"the network {name}", among_ours=True), random_state_seeded(0):
            outputs = network.score_moves(inputs)
        return [output.nan_to_num().flatten().tolist() for output in outputs]

    has_name = _short_name(design.module) in (_short_name(name), type(module).__name__)
    doubt = legacy.network_doubt(
        training, spec, design.history, answer, network.tolerance, has_name
    )
    if doubt:
        raise ValueError(f"it was trained with {brief(design.module)}, and {name} {doubt}")


def _short_name(name: str) -> str:
    """What is left of a `code_name` when its class moves."""
    return name.replace(":", ".").rpartition(".")[2]
