"""The user's own `torch.nn.Module`: built, held to its contract, and played."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.networks.design import Design
from jailbreak_agents.networks.inputs import Moves, best_moves, pick_moves
from jailbreak_agents.networks.modules import (
    Inputs,
    MoveHead,
    legal_entries,
    make_inputs,
    set_weights,
)
from jailbreak_agents.networks.policy import CHUNK, TrainedPolicy, digest_of
from jailbreak_agents.users_code import find_attribute
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views
from jailbreak_env.support.errors import brief, describe_exception


def network_name(network: Any) -> str:
    """What `--network` would take, where the class can be imported."""
    if isinstance(network, str):
        return network
    named = network if hasattr(network, "__qualname__") else type(network)
    return f"{named.__module__}:{named.__qualname__}"


def build(network: Any) -> nn.Module:
    """A new module from a class, a function of no arguments, a module to copy, or "module:attr"."""
    maker = find_attribute(network) if isinstance(network, str) else network
    if isinstance(maker, nn.Module):
        return copy.deepcopy(maker).cpu()
    try:
        module = maker() if callable(maker) else maker
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"the network {network_name(network)} is built with no arguments, and that "
            f"{describe_exception(error)}"
        ) from error
    if not isinstance(module, nn.Module):
        raise ValueError(f"network must be a torch.nn.Module's class, not {brief(maker)}")
    return module


def has_move_head(module: nn.Module) -> bool:
    return any(isinstance(part, MoveHead) for part in module.modules())


class OwnNetwork(nn.Module):
    """Gives the user's module the outputs of our `Network`, after checking its own."""

    def __init__(self, module: nn.Module, spec: GameSpec, design: Design) -> None:
        super().__init__()
        self.module, self.design, self.num_actions = module, design, spec.num_actions

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        count, wanted = len(inputs["observation"]), self.design.move_features
        outputs = self.module({k: v for k, v in inputs.items() if wanted or "move_" not in k})
        parts = outputs if isinstance(outputs, tuple | list) else [outputs]
        found = [list(part.shape) if isinstance(part, Tensor) else brief(part) for part in parts]
        if found != [[count, self.num_actions], [count]]:
            raise ValueError(
                f"the network {self.design.module} must return (logits, value) with the shapes "
                f"[n, {self.num_actions}] and [n], but for n = {count} it returned "
                f"{' and '.join(map(str, found[:4])) or 'nothing'}"
            )
        return legal_entries(parts[0].float(), inputs), parts[1].float()[:, None]

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon trains: every matrix but those of the outputs and embeddings."""
        return [
            parameter
            for part in self.module.modules()
            if not isinstance(part, MoveHead | nn.Embedding | nn.EmbeddingBag)
            for name, parameter in part.named_parameters(recurse=False)
            if "weight" in name
            and parameter.ndim == 2
            and len(parameter) not in (1, self.num_actions)
        ]


class OwnPolicy(TrainedPolicy):
    """The user's own network, on the CPU and in evaluation mode."""

    def __init__(
        self,
        network: Any,
        spec: GameSpec,
        design: Design,
        weights: Mapping[str, np.ndarray],
        seed: int | None = None,
        deterministic: bool = True,
    ) -> None:
        super().__init__(spec, design, weights, seed, deterministic)
        with torch.random.fork_rng([]):
            self.module = build(network)
        set_weights(self.module, self._weights)
        self._network = OwnNetwork(self.module, spec, design).eval()

    @property
    def digest(self) -> str:
        """A SHA-256 of the design, the module's weights as they now are, and its classes' code."""
        kinds = dict.fromkeys(type(part) for part in self.module.modules())
        code = [_source(kind) for kind in kinds if not kind.__module__.startswith(_LIBRARIES)]
        weights = {name: value.numpy() for name, value in self.module.state_dict().items()}
        return digest_of([super().digest, repr(self.module), code], weights)

    def _choose(self, views: Views) -> np.ndarray:
        actions = np.empty(len(views), np.int64)
        for first in range(0, len(views), CHUNK):
            part = views[first : first + CHUNK] if len(views) > CHUNK else views
            moves, logits, _ = self._evaluate(part)
            if self.deterministic:
                picks = best_moves(logits, moves.starts)
            else:
                picks = pick_moves(logits, moves.starts, self._chances(part))
            actions[first : first + CHUNK] = moves.actions[picks]
        return actions

    @torch.no_grad()
    def _evaluate(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        seen = views.observation, views.action_mask, self._histories(views)
        inputs, moves = make_inputs(self._design, *seen)
        logits, values = self._network(inputs)
        if logits.isnan().any():
            raise ValueError(f"the network {self._design.module} returned NaN: it is not finite")
        return moves, logits.numpy(), values[:, 0].detach().numpy()


_LIBRARIES = ("torch.", "jailbreak_agents.")


def _source(kind: Any) -> list[str]:
    """A class's methods as text. Those typed at a prompt have no source, only compiled code."""
    try:
        return [inspect.getsource(kind)]
    except (OSError, TypeError):
        codes = [each.__code__ for each in vars(kind).values() if inspect.isfunction(each)]
        constants = [c for code in codes for c in code.co_consts if not inspect.iscode(c)]
        return [repr(constants), *(f"{code.co_code.hex()} {code.co_names}" for code in codes)]
