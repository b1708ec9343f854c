"""Our networks in torch. `forward.py` runs the same weights without it."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.features.encoding import FEATURE_SETS, NUM_ACTIONS, columns_between_rounds
from jailbreak_agents.networks.inputs import REWARD_SCALE, Design, Tensors
from jailbreak_env.engine.spec import GameSpec

Inputs = dict[str, Tensor]  # `input_arrays` as tensors

CRITIC_WIDTH = 96
ILLEGAL = -1e9  # a logit whose probability is 0. It is finite, so that `p * log p` is 0 too

with warnings.catch_warnings(action="ignore"):  # torch says once that this layout is in beta
    torch.zeros(1, 1).to_sparse_csr()


def as_inputs(arrays: Tensors, device: torch.device | str = "cpu") -> Inputs:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


class MoveHead(nn.Linear):
    """Turns `[n, width]` hidden values into `[n, 176]` logits, by way of the move features.

    It puts out one weight for each feature, and a legal move's logit is their dot product with
    its features. A network that has a `MoveHead` is given the features among its inputs.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, FEATURE_SETS["lookahead"].move_size)
        _initialise(self, gain=0.01)

    def forward(self, hidden: Tensor, inputs: Inputs) -> Tensor:  # type: ignore[override]
        """`inputs` are those of your network. Illegal actions get a logit of 0."""
        if "move_features" not in inputs:
            raise ValueError("a MoveHead needs move_features, which only 1 A.M. Jailbreak has")
        scores = dot_moves(super().forward(hidden), inputs)
        return spread(scores, inputs, hidden.shape[0], NUM_ACTIONS, 0)


class Network(nn.Module):
    """A network as a learner sees it, be it one of ours or the user's own."""

    _side_loss: Tensor | float = 0.0

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """A score for each legal move, and `[n, 1]` values, or with a critic `[n, 2]`."""
        raise NotImplementedError

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon trains."""
        raise NotImplementedError

    @property
    def stored(self) -> nn.Module:
        """The module whose weights a checkpoint holds."""
        return self

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """`[n, actions]` scores, in which illegal moves are masked, and `[n]` values."""
        scores, values = self.score_moves(inputs)
        if values.shape[1] > 1 and values.requires_grad:
            # The caller trains the critic. The value that is shown in play learns from that.
            self._side_loss = (values[:, 0] - values[:, 1].detach()).square().mean()
        count, actions = inputs["action_mask"].shape
        return spread(scores, inputs, count, actions, ILLEGAL), values[:, -1]

    def take_side_loss(self) -> Tensor | float:
        """What the last `forward` asks to have added to the loss."""
        loss, self._side_loss = self._side_loss, 0.0
        return loss

    def move_log_probs(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """`score_moves`, with a log-softmax over each decision's moves."""
        logits, values = self.score_moves(inputs)
        rows, best = inputs["move_rows"], best_scores(logits.detach(), inputs)
        logits = logits - best.index_select(0, rows)
        totals = torch.zeros_like(best).index_add(0, rows, logits.exp())
        return logits - totals.log().index_select(0, rows), values

    def weights(self) -> Tensors:
        return weights_of(self.stored)

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        """In evaluation mode, and with no gradients."""
        self.eval()
        with torch.no_grad():
            yield


class PolicyNetwork(Network):
    """The default network."""

    def __init__(
        self,
        spec: GameSpec,
        design: Design,
        layers: Sequence[int],
        move_layers: Sequence[int] = (),
        critic_sees_hands: bool = False,
    ) -> None:
        super().__init__()
        self.design, width, move_size = design, layers[-1], design.feature_set.move_size
        self.trunk = _trunk(spec, design, layers)
        self.value = linears([width, 1], last_gain=0.01)
        if design.features == "plain":
            self.policy = linears([width, move_layers[0]], last_gain=1)
            self.moves = linears([move_size, *move_layers, 1], last_gain=0.01)
        else:
            self.policy = linears([width, move_size or spec.num_actions], last_gain=0.01)
        hands = spec.hidden.dtype["hands"].itemsize // 4
        self.critic = linears([width + hands, CRITIC_WIDTH, 1], 1) if critic_sees_hands else None

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        hidden = _run(self.trunk, _joined(inputs, "observation", "hand_features")).relu_()
        contexts = _run(self.policy, hidden)
        if self.design.features == "lookahead":
            logits = dot_moves(contexts, inputs)
        elif self.design.features == "plain":
            logits = _run_on_moves(self.moves, contexts, inputs)
        else:
            logits = legal_entries(contexts, inputs)
        values = _run(self.value, hidden)
        if self.critic:
            informed = _run(self.critic, torch.cat([hidden, inputs["hands"]], dim=1))
            values = torch.cat([values, informed], dim=1)
        return logits, values

    def hidden_matrices(self) -> list[Tensor]:
        return [parameter for parameter in self.trunk.parameters() if parameter.ndim == 2]


class AfterstateNetwork(Network):
    """Scores a move by the reward that the position it leaves is worth."""

    def __init__(
        self, spec: GameSpec, design: Design, layers: Sequence[int], move_layers: Sequence[int]
    ) -> None:
        super().__init__()
        self.trunk = _trunk(spec, design, layers)
        self.policy = linears([layers[-1], move_layers[0]], last_gain=0.5)
        self.moves = linears([design.feature_set.move_size, *move_layers, 1], last_gain=0.01)
        next(self.moves.parameters()).data /= 2

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        contexts = _run(self.policy, _run(self.trunk, _joined(inputs, "hand_features")).relu_())
        values = _run_on_moves(self.moves, contexts, inputs) * REWARD_SCALE
        return values, best_scores(values, inputs)[:, None]

    def hidden_matrices(self) -> list[Tensor]:
        return [each for each in self.parameters() if each.ndim == 2 and len(each) > 1]


def spread(scores: Tensor, inputs: Inputs, count: int, actions: int, illegal: float) -> Tensor:
    """From a score for each legal move to `[count, actions]`."""
    places = inputs["move_rows"] * actions + inputs["move_actions"]
    return scores.new_full([count * actions], illegal).scatter_(0, places, scores).view(-1, actions)


def legal_entries(scores: Tensor, inputs: Inputs) -> Tensor:
    """From a score for each action to one for each legal move."""
    places = inputs["move_rows"] * scores.shape[1] + inputs["move_actions"]
    return scores.flatten().index_select(0, places)


def best_scores(scores: Tensor, inputs: Inputs) -> Tensor:
    """The highest score among each decision's moves."""
    lowest = scores.new_full([inputs["observation"].shape[0]], -torch.inf)
    return lowest.scatter_reduce(0, inputs["move_rows"], scores, "amax")


def dot_moves(contexts: Tensor, inputs: Inputs) -> Tensor:
    """The dot product of each move's features with its decision's row of `contexts`."""
    features = inputs["move_features"].to(contexts.dtype)
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()  # neither follows sparse ones
    if traced or features.requires_grad or not contexts.is_cpu or contexts.dtype != torch.float32:
        return (contexts.index_select(0, inputs["move_rows"]) * features).sum(dim=1)
    return _SparseDot.apply(contexts, features, inputs["move_starts"])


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


def as_array(tensor: Tensor) -> np.ndarray:
    """A copy. NumPy has no bfloat16, whose values float32 holds exactly."""
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()


def weights_of(module: nn.Module) -> Tensors:
    return {_uncompiled(name): as_array(value) for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Tensors) -> None:
    names = {_uncompiled(name): name for name in module.state_dict()}
    state = {names.get(_uncompiled(name), name): torch.tensor(v) for name, v in weights.items()}
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        reasons = " ".join(str(error).split())[:600]
        raise ValueError(f"the weights do not fit the network: {reasons}") from None


def _uncompiled(name: str) -> str:
    """A weight's name without what `torch.compile` adds to it."""
    return name.replace("_orig_mod.", "")


def _initialise(layer: nn.Linear, gain: float) -> None:
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)


def linears(sizes: Sequence[int], last_gain: float = 2**0.5) -> nn.ModuleList:
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
    for layer in layers:
        _initialise(layer, last_gain if layer is layers[-1] else 2**0.5)
    return nn.ModuleList(layers)


def _trunk(spec: GameSpec, design: Design, widths: Sequence[int]) -> nn.ModuleList:
    layers = linears([design.trunk_inputs(spec), *widths])
    # Single rounds never show these inputs. From zero they then stay silent in whole games.
    for columns in columns_between_rounds(spec, design.feature_set):
        next(layers.parameters()).data[:, columns] = 0
    return layers


def _joined(inputs: Inputs, *names: str) -> Tensor:
    """Side by side, those of these inputs that there are, and then any history."""
    return torch.cat([inputs[name].flatten(1) for name in (*names, "history") if name in inputs], 1)


def _run(layers: nn.ModuleList, values: Tensor, first: int = 0) -> Tensor:
    for index, layer in enumerate(itertools.islice(layers, first, None)):
        values = layer(values.relu_() if index else values)
    return values


def _run_on_moves(layers: nn.ModuleList, contexts: Tensor, inputs: Inputs) -> Tensor:
    mixed = layers[0](inputs["move_features"])
    mixed += contexts.index_select(0, inputs["move_rows"])
    return _run(layers, mixed.relu_(), first=1)[:, 0]
