"""The user's own `torch.nn.Module`: built, held to its contract, and played."""

import contextlib
import copy
import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from jailbreak_agents import legacy
from jailbreak_agents.code_digests import code_digest, is_library
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import TEMPERATURE, Design, Moves, input_arrays
from jailbreak_agents.networks.modules import (
    Inputs,
    MoveHead,
    Network,
    as_inputs,
    best_scores,
    legal_entries,
    weights_of,
)
from jailbreak_agents.networks.trained import OWN_REWARD, TrainedPolicy, weights_digest
from jailbreak_agents.users_code import (
    code_name,
    find_attribute,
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


def build(network: object) -> nn.Module:
    """A new module from a class, a function of no arguments, a module to copy, or "module:attr"."""
    maker = find_attribute(network) if isinstance(network, str) else network
    if isinstance(maker, nn.Module):
        with _CopyingResults():
            return copy.deepcopy(maker).cpu()
    with users_code(f"the network {code_name(network)} is built with no arguments, and that"):
        module = maker() if callable(maker) else maker
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must be a torch.nn.Module's class, not {brief(maker)}")
    return module


class _CopyingResults(TorchFunctionMode):
    """A layer may keep a result of its last pass, which torch copies only without its gradient."""

    def __torch_function__(
        self, func: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> object:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def has_move_head(module: nn.Module) -> bool:
    return any(isinstance(part, MoveHead) for part in module.modules())


def network_digest(module: nn.Module) -> str:
    """The `code_digest` of a module: the classes of all its layers, and their settings."""
    module = uncompiled(module)
    layers = [layer for layer in module.modules() if layer is uncompiled(layer)]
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
        self.module = uncompiled(module)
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
        module = uncompiled(module)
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


def uncompiled(module: nn.Module) -> nn.Module:
    """What `torch.compile` wraps, or else the module itself."""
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
