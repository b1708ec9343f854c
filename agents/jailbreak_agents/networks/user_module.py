"""The user's own `torch.nn.Module`: built, held to its contract, and played."""

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents import legacy
from jailbreak_agents.code_digests import code_digest, is_library, is_same_code
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import TEMPERATURE, Design, Moves, Tensors, input_arrays
from jailbreak_agents.networks.modules import (
    Inputs,
    MoveHead,
    Network,
    as_array,
    as_inputs,
    best_scores,
    legal_entries,
    set_weights,
    weights_of,
)
from jailbreak_agents.networks.trained import OWN_REWARD, TrainedPolicy, weights_digest
from jailbreak_agents.users_code import (
    code_name,
    find_attribute,
    random_state_kept,
    random_state_seeded,
)
from jailbreak_env.engine.log import check_window
from jailbreak_env.engine.policy import as_views
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec, find_spec
from jailbreak_env.engine.view import Views
from jailbreak_env.support.errors import as_integer, brief, users_code

NETWORK_DIGEST = "network_digest"  # its key in a checkpoint's description
# How far outputs may differ, as a share of the largest: on another device, or when exported.
TOLERANCE = 3e-3
HALF_TOLERANCE = 5e-2  # for 16-bit weights

_TORCHS_ATTRIBUTES = {*dir(nn.Module()), "_is_torch_compile"}
# A lazy layer learns these in its first pass. The shapes of the weights hold them anyway.
_INPUT_SIZES = ("in_features", "in_channels", "num_features")


def short_name(name: str) -> str:
    """What is left of a `code_name` when its class moves."""
    return name.replace(":", ".").rpartition(".")[2]


def build(network: Any) -> nn.Module:
    """A new module from a class, a function of no arguments, a module to copy, or "module:attr"."""
    maker = find_attribute(network) if isinstance(network, str) else network
    if isinstance(maker, nn.Module):
        return copy.deepcopy(maker).cpu()
    with users_code(f"the network {code_name(network)} is built with no arguments, and that"):
        module = maker() if callable(maker) else maker
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must be a torch.nn.Module's class, not {brief(maker)}")
    return module


def has_move_head(module: nn.Module) -> bool:
    return any(isinstance(part, MoveHead) for part in module.modules())


def network_digest(module: nn.Module) -> str:
    """The `code_digest` of a module: the classes of all its layers, and their settings."""
    module = _uncompiled(module)
    layers = [layer for layer in module.modules() if layer is _uncompiled(layer)]
    return code_digest(module, [_class_and_settings(layer) for layer in layers])


class UserNetwork(Network):
    """Gives the user's module the outputs of our networks, after checking its own."""

    def __init__(self, module: nn.Module, spec: GameSpec, design: Design) -> None:
        super().__init__()
        self.module = module
        self.design = design
        self.num_actions = spec.num_actions
        self.code_digest = network_digest(module)  # now, since training may change its attributes
        dtypes = {each.dtype for each in module.parameters() if each.is_floating_point()}
        self.tolerance = HALF_TOLERANCE if dtypes & {torch.bfloat16, torch.float16} else TOLERANCE
        self._dtype = dtypes.pop() if len(dtypes) == 1 else torch.float32  # of its inputs

    @property
    def stored(self) -> nn.Module:
        return self.module

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        count = inputs["observation"].shape[0]
        given = {k: v for k, v in inputs.items() if self.design.features or "move_" not in k}
        given = {k: v.to(self._dtype) if v.is_floating_point() else v for k, v in given.items()}
        with _attention_as_in_training():
            outputs = self.module(given)
        parts = outputs if isinstance(outputs, tuple | list) else [outputs]
        found = [list(part.shape) if isinstance(part, Tensor) else brief(part) for part in parts]
        if found != [[count, self.num_actions], [count]]:
            raise ValueError(
                f"the network {self.design.module} must return (logits, value) with the shapes "
                f"[n, {self.num_actions}] and [n], but for n = {count} it returned "
                f"{' and '.join(map(str, found[:4])) or 'nothing'}"
            )
        scores = legal_entries(parts[0].float(), inputs)
        values = parts[1].float()
        if self.design.move_values:  # as in a duelling network, both outputs make a move's value
            scores = scores + values.index_select(0, inputs["move_rows"])
            values = best_scores(scores, inputs)
        return scores, values[:, None]

    def hidden_matrices(self) -> list[Tensor]:
        """Every matrix but those of the outputs and embeddings."""
        return [
            parameter
            for part in self.module.modules()
            if not isinstance(part, MoveHead | nn.Embedding | nn.EmbeddingBag)
            for name, parameter in part.named_parameters(recurse=False)
            if "weight" in name
            and parameter.ndim == 2
            and len(parameter) not in (1, self.num_actions)
        ]

    def try_out(self, inputs: Inputs) -> None:
        """Refuse a module that cannot be trained. This pass also gives lazy layers their size."""
        scores, values = self.score_moves(inputs)
        if not (scores.requires_grad or values.requires_grad):
            raise ValueError(
                f"the outputs of {self.design.module} depend on no trainable parameter"
            )
        if not (scores.isfinite().all() and values.isfinite().all()):
            cause = (
                ". A game's first history is all padding, and attention that masks every event "
                "gives NaN: leave the last row of the history unmasked"
            )
            raise ValueError(
                f"the network {self.design.module} returns values that are not finite before any "
                f"training{cause if self.design.history else ''}"
            )


class UserPolicy(TrainedPolicy):
    """The user's own network, on the CPU, in evaluation mode and not compiled.

    Args:
        module: The network, which this policy then owns.
        spec: The game.
        design: What the network reads and puts out.
        seed: Of its samples.
        deterministic: Whether it plays its likeliest move.
    """

    def __init__(
        self,
        module: nn.Module,
        spec: GameSpec,
        design: Design,
        seed: int | None = None,
        deterministic: bool = True,
    ) -> None:
        super().__init__(spec, design, weights_of(module), seed, deterministic)
        self.module = _uncompiled(module)
        self.network = UserNetwork(self.module, spec, design).eval()

    @property
    def digest(self) -> str:
        """A SHA-256 of the design, the module's code, and its weights as they now are."""
        if self.training and NETWORK_DIGEST not in self.training:
            code = legacy.network_code(self.module)
        else:  # the stored digest is the same under every version of Python
            code = [self.training.get(NETWORK_DIGEST, self.network.code_digest)]
        return weights_digest([super().digest, *code], weights_of(self.module))

    @torch.no_grad()
    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        histories = self._histories(views)
        arrays, moves = input_arrays(self.design, views.observation, views.action_mask, histories)
        scores, values = self.network.score_moves(as_inputs(arrays))
        if scores.isnan().any():
            raise ValueError(f"the network {self.design.module} returned NaN: it is not finite")
        logits = scores / TEMPERATURE if self.design.move_values else scores
        return moves, logits.numpy(), values[:, 0].detach().numpy()


class ModulePolicy(UserPolicy):
    """A copy of a module that reads `network_inputs`. It plays the game at which it is seated.

    Args:
        module: The network, which is left as it is.
        seed: Of its samples.
        history: How many events it reads. By default the module's `history`, if that is a number.
    """

    reward = OWN_REWARD

    def __init__(
        self, module: nn.Module, seed: int | None = None, history: int | None = None
    ) -> None:
        module = _uncompiled(module)
        if history is None:
            history = as_integer(getattr(module, "history", None))
        design = Design("lookahead", module=code_name(module), history=check_window(history))
        super().__init__(build(module), find_spec(MAIN_GAME), design, seed)
        self._is_tried = False

    @property
    def digest(self) -> str:
        """A SHA-256 of the module's code and weights, and of how it is asked."""
        asked = [self.design.history, bool(self.deterministic)]
        return weights_digest([self.network.code_digest, *asked], weights_of(self.module))

    def check_game(self, spec: GameSpec) -> None:
        """Try the module on a first move, so that one which cannot play is refused at once."""
        if self._is_tried:
            super().check_game(spec)
            return
        self._spec = spec
        features = "lookahead" if has_features(spec) else ""
        self.design = dataclasses.replace(self.design, features=features)
        self.network.design = self.design
        self.network.num_actions = spec.num_actions
        game = spec.game_type(seed=0)
        given = f"network_inputs(views, history={self.design.history})"
        with users_code(f"given {given}, the network {self.design.module}", among_ours=True):
            self._score_views(as_views(game.view(game.to_move)))
        self._is_tried = True


def find_network(
    makers: Sequence[Any],
    spec: GameSpec,
    design: Design,
    weights: Tensors,
    training: Mapping[str, Any],
) -> tuple[Any, nn.Module]:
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
    stored_name = short_name(design.module)
    refusals = []
    # The refusal that helps most is that of the class which has the stored name.
    for maker in sorted(makers, key=lambda each: short_name(code_name(each)) != stored_name):
        try:
            with random_state_kept():
                module = _uncompiled(build(maker))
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
            "it is another class, or it or its settings were edited since. Give the class as it "
            "was, or train anew in another folder. If it still computes the same, vouch for that "
            f"with this line in the class: digest = {str(stored)[:200]!r}"
        )


def _check_no_random_constants(module: nn.Module, maker: Any) -> None:
    """A tensor outside the state dict is not stored, so it must be the same in every build."""
    if not (constants := _unstored_tensors(module)):
        return
    again = _unstored_tensors(_uncompiled(build(maker)))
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
    return isinstance(value, Tensor) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "bif"
    )


def _check_as_earlier_releases_did(
    maker: Any, module: nn.Module, spec: GameSpec, design: Design, training: Mapping[str, Any]
) -> None:
    network = UserNetwork(module, spec, design).eval()
    name = code_name(maker)

    def answer(*seen: np.ndarray) -> list[list[float]]:
        inputs = as_inputs(input_arrays(design, *seen)[0])
        with users_code(f"the network {name}", among_ours=True), random_state_seeded(0):
            outputs = network.score_moves(inputs)
        return [output.nan_to_num().flatten().tolist() for output in outputs]

    has_name = short_name(design.module) in (short_name(name), type(module).__name__)
    if doubt := legacy.network_doubt(
        training, spec, design.history, answer, network.tolerance, has_name
    ):
        raise ValueError(f"it was trained with {brief(design.module)}, and {name} {doubt}")


def _class_and_settings(layer: nn.Module) -> tuple[type, dict[str, object]]:
    kind = getattr(layer, "cls_to_become", None) or type(layer)
    settings = {name: value for name, value in vars(layer).items() if value is not None}
    if is_library(kind):
        # Only arguments that differ from their defaults, since versions of torch add others.
        arguments = inspect.signature(kind.__init__).parameters
        names = [name for name in arguments if name in settings and name not in _INPUT_SIZES]
        names = [name for name in names if repr(settings[name]) != repr(arguments[name].default)]
    else:
        names = sorted(settings.keys() - _TORCHS_ATTRIBUTES)
    return kind, {name: settings[name] for name in names}


def _uncompiled(module: nn.Module) -> nn.Module:
    return getattr(module, "_orig_mod", module)


@contextlib.contextmanager
def _attention_as_in_training() -> Iterator[None]:
    """In evaluation mode torch has a shortcut, which gives NaN where every event is masked."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)
