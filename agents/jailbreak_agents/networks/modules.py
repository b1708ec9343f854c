"""Our networks in torch, and the tensors that any network reads."""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.networks import afterstates, lookahead
from jailbreak_agents.networks.design import Design
from jailbreak_agents.networks.inputs import Moves, encode, list_moves
from jailbreak_agents.networks.mirror import MIRRORED_HANDS
from jailbreak_agents.networks.policy import Tensors
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.one_am.state import NUM_ACTIONS

Inputs = dict[str, Tensor]  # those whose names begin with "move_" list the legal moves

CRITIC_WIDTH = 96

with warnings.catch_warnings(action="ignore"):  # torch says once that this layout is in beta
    torch.zeros(1, 1).to_sparse_csr()


def make_inputs(
    design: Design,
    observations: np.ndarray,
    masks: np.ndarray,
    histories: np.ndarray,
    hands: np.ndarray | None = None,
) -> tuple[Inputs, Moves]:
    """What a network of this design reads, and the moves as the game names them."""
    moves = list_moves(masks)
    seen = encode(observations, histories, moves, *design.encoding)
    arrays = {
        "observation": seen.observation,
        "move_rows": moves.rows,
        "move_actions": seen.move_actions,
        "move_starts": moves.starts,
    }
    if design.module:
        arrays["action_mask"] = np.zeros(masks.shape, bool)
        arrays["action_mask"][moves.rows, seen.move_actions] = True
    if design.history:
        arrays["history"] = seen.history
    if design.move_features:
        arrays["move_features"] = seen.move_features
    if design.lookahead or design.afterstates:
        arrays["hand_features"] = seen.hand_features
    if hands is not None:
        mirrored = hands[:, MIRRORED_HANDS] if design.mirror else hands
        arrays["hands"] = np.where(seen.flips[:, None], mirrored, hands)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}, moves


class MoveHead(nn.Linear):
    """Turns `[n, width]` hidden values into `[n, 176]` logits, by way of the move features.

    It puts out one weight for each feature, and a legal move's logit is their dot product with
    its features. A network that has a `MoveHead` is given the features among its inputs.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, lookahead.MOVE.size)
        _initialise(self, gain=0.01)

    def forward(self, hidden: Tensor, inputs: Inputs) -> Tensor:  # type: ignore[override]
        """`inputs` are those of your network. Illegal actions get a logit of 0."""
        if "move_features" not in inputs:
            raise ValueError("a MoveHead needs move_features, which only 1 A.M. Jailbreak has")
        scores = dot_moves(super().forward(hidden), inputs)
        logits = scores.new_zeros(len(hidden) * NUM_ACTIONS)
        places = inputs["move_rows"] * NUM_ACTIONS + inputs["move_actions"]
        return logits.scatter(0, places, scores).view(-1, NUM_ACTIONS)


class Network(nn.Module):
    """The default network. `forward.py` runs the same weights without torch."""

    def __init__(
        self,
        spec: GameSpec,
        design: Design,
        layers: Sequence[int],
        move_layers: Sequence[int] = (),
        critic_sees_hands: bool = False,
    ) -> None:
        super().__init__()
        self.design, width = design, layers[-1]
        self.trunk = _stack([design.trunk_inputs(spec), *layers])
        self.value = _stack([width, 1], last_gain=0.01)
        if design.move_features and not design.lookahead:
            self.policy = _stack([width, move_layers[0]], last_gain=1)
            self.moves = _stack([design.move_size, *move_layers, 1], last_gain=0.01)
        else:
            self.policy = _stack([width, design.move_size or spec.num_actions], last_gain=0.01)
        hands = spec.hidden.dtype["hands"].itemsize // 4
        self.critic = _stack([width + hands, CRITIC_WIDTH, 1], 1) if critic_sees_hands else None
        # Single rounds never show these inputs. From zero they then stay silent in whole games.
        for name in {"round", "scores"} & spec.observation.slices.keys():
            next(self.trunk.parameters()).data[:, spec.observation.slices[name]] = 0

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """A logit for each legal move, and `[n, 1]` values, or with a critic `[n, 2]`."""
        names = (name for name in ("observation", "hand_features", "history") if name in inputs)
        seen = torch.cat([inputs[name].flatten(1) for name in names], dim=1)
        hidden = _run(self.trunk, seen).relu_()
        contexts = _run(self.policy, hidden)
        if self.design.lookahead:
            logits = dot_moves(contexts, inputs)
        elif self.design.move_features:
            mixed = self.moves[0](inputs["move_features"])
            mixed += contexts.index_select(0, inputs["move_rows"])
            logits = _run(self.moves, mixed.relu_(), first=1)[:, 0]
        else:
            logits = legal_entries(contexts, inputs)
        values = _run(self.value, hidden)
        if self.critic:
            informed = _run(self.critic, torch.cat([hidden, inputs["hands"]], dim=1))
            values = torch.cat([values, informed], dim=1)
        return logits, values

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon trains."""
        return [parameter for parameter in self.trunk.parameters() if parameter.ndim == 2]


class AfterstateNetwork(nn.Module):
    """Values the position that a move leaves. `forward.py` runs the same weights without torch."""

    def __init__(
        self, spec: GameSpec, design: Design, layers: Sequence[int], move_layers: Sequence[int]
    ) -> None:
        super().__init__()
        self.trunk = _stack([design.trunk_inputs(spec), *layers])
        self.policy = _stack([layers[-1], move_layers[0]], last_gain=0.5)
        self.moves = _stack([design.move_size, *move_layers, 1], last_gain=0.01)
        next(self.moves.parameters()).data /= 2
        for name in ("rounds_left", "leads"):  # as in `Network`
            next(self.trunk.parameters()).data[:, afterstates.TABLE.slices[name]] = 0

    def forward(self, inputs: Inputs) -> Tensor:
        """The reward that each move is worth. Without "move_rows", each decision has one move."""
        names = (name for name in ("hand_features", "history") if name in inputs)
        seen = torch.cat([inputs[name].flatten(1) for name in names], dim=1)
        contexts = _run(self.policy, _run(self.trunk, seen).relu_())
        mixed = self.moves[0](inputs["move_features"])
        mixed += contexts[inputs["move_rows"]] if "move_rows" in inputs else contexts
        return _run(self.moves, mixed.relu_(), first=1)[:, 0] * afterstates.REWARD_SCALE

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon trains."""
        return [each for each in self.parameters() if each.ndim == 2 and len(each) > 1]


def legal_entries(logits: Tensor, inputs: Inputs) -> Tensor:
    """From a logit for each action to one for each legal move."""
    places = inputs["move_rows"] * logits.shape[1] + inputs["move_actions"]
    return logits.flatten().index_select(0, places)


def dot_moves(contexts: Tensor, inputs: Inputs) -> Tensor:
    """The dot product of each move's features with its decision's row of `contexts`."""
    features = inputs["move_features"]
    if contexts.is_cpu and contexts.dtype == features.dtype and not features.requires_grad:
        return _SparseDot.apply(contexts, features, inputs["move_starts"])
    return (contexts.index_select(0, inputs["move_rows"]) * features).sum(dim=1)


class _SparseDot(torch.autograd.Function):
    """Five times as fast on a CPU, because it never copies a context for each move."""

    @staticmethod
    def forward(saved: Any, contexts: Tensor, features: Tensor, starts: Tensor) -> Tensor:
        moves, shape = torch.arange(len(features)), (len(contexts), len(features))
        saved.save_for_backward(moves, features, starts[:-1])
        zeros = features.new_zeros(len(features))
        pairs = torch.sparse_csr_tensor(starts, moves, zeros, shape, check_invariants=False)
        return torch.sparse.sampled_addmm(pairs, contexts, features.T).values()

    @staticmethod
    def backward(saved: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        moves, features, starts = saved.saved_tensors
        sums = nn.functional.embedding_bag(
            moves, features, starts, mode="sum", per_sample_weights=gradient.contiguous()
        )
        return sums, None, None


def weights_of(module: nn.Module) -> Tensors:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Tensors) -> None:
    try:
        module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        reasons = " ".join(str(error).split())[:600]
        raise ValueError(f"the weights do not fit the network: {reasons}") from None


def _initialise(layer: nn.Linear, gain: float) -> None:
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)


def _stack(sizes: Sequence[int], last_gain: float = 2**0.5) -> nn.ModuleList:
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
    for layer in layers:
        _initialise(layer, last_gain if layer is layers[-1] else 2**0.5)
    return nn.ModuleList(layers)


def _run(layers: nn.ModuleList, values: Tensor, first: int = 0) -> Tensor:
    for index, layer in enumerate(itertools.islice(layers, first, None)):
        values = layer(values.relu_() if index else values)
    return values
