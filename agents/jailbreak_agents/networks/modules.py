"""Our networks in torch. `forward.py` runs the same weights without it.

They score only the legal moves, as one flat list for all the decisions of a batch. In that list,
`inputs["move_rows"]` has each move's decision and `inputs["move_actions"]` its action.
"""

import contextlib
import itertools
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.features.encoding import FEATURE_SETS, NUM_ACTIONS, columns_between_rounds
from jailbreak_agents.networks.inputs import ILLEGAL, REWARD_SCALE, Design, Tensors
from jailbreak_env.engine.spec import GameSpec

Inputs = dict[str, Tensor]  # `input_arrays` as tensors

CRITIC_WIDTH = 96
RELU_GAIN = 2**0.5  # of orthogonal weights, to keep the size of what passes through a ReLU

with warnings.catch_warnings(action="ignore"):  # torch says once that this layout is in beta
    torch.zeros(1, 1).to_sparse_csr()


def as_inputs(arrays: Tensors, device: torch.device | str = "cpu") -> Inputs:
    """The arrays of `input_arrays` as tensors. On the CPU they share their memory."""
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


class MoveHead(nn.Linear):
    """Turns `[n, width]` hidden values into `[n, 176]` logits, by way of the move features.

    It puts out one weight for each feature, and a legal move's logit is their dot product with
    its features. A network that has a `MoveHead` is given the features among its inputs.

    Args:
        width: The size of your network's last hidden layer.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, FEATURE_SETS["lookahead"].move_size)
        _initialise(self, gain=0.01)

    def forward(self, hidden: Tensor, inputs: Inputs) -> Tensor:  # type: ignore[override]
        """Score each legal move.

        Args:
            hidden: `[n, width]`, your network's last hidden layer.
            inputs: The dict of tensors that your network was given.

        Returns:
            `[n, 176]` logits. Those of illegal actions are 0: the caller masks them.
        """
        if "move_features" not in inputs:
            raise ValueError("a MoveHead needs move_features, which only 1 A.M. Jailbreak has")
        scores = _dot_moves(super().forward(hidden), inputs)
        return spread(scores, inputs, hidden.shape[0], NUM_ACTIONS, 0)


class Network(nn.Module):
    """A network as a learner sees it, be it one of ours or the user's own.

    A subclass writes `score_moves` and `hidden_matrices`.
    """

    _distillation_loss: Tensor | float = 0.0

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Score the legal moves of `n` decisions.

        Returns:
            `[moves]` scores, and `[n, 1]` values. A critic that sees the other hands adds a second
            column of values, which serves only in training.
        """
        raise NotImplementedError

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that Muon trains."""
        raise NotImplementedError

    @property
    def stored(self) -> nn.Module:
        """The module whose weights a checkpoint holds."""
        return self

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Score every action of `n` decisions.

        Args:
            inputs: What the network reads, such as a minibatch's `inputs`.

        Returns:
            `[n, actions]` scores, in which illegal actions have -1e9, and `[n]` values. The values
            are the critic's, if there is one.
        """
        scores, values = self.score_moves(inputs)
        has_critic = values.shape[1] > 1
        if has_critic and values.requires_grad:
            # The caller can train only the critic. The value that is used in play imitates it.
            self._distillation_loss = (values[:, 0] - values[:, 1].detach()).square().mean()
        count, actions = inputs["action_mask"].shape
        return spread(scores, inputs, count, actions, ILLEGAL), values[:, -1]

    def take_distillation_loss(self) -> Tensor | float:
        """What the last `forward` needs to have added to the loss. It is given only once."""
        loss = self._distillation_loss
        self._distillation_loss = 0.0
        return loss

    def move_log_probs(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """`score_moves`, with a log-softmax over each decision's moves."""
        logits, values = self.score_moves(inputs)
        rows = inputs["move_rows"]
        best = best_scores(logits.detach(), inputs)
        logits = logits - best.index_select(0, rows)  # so that none overflows
        totals = torch.zeros_like(best).index_add(0, rows, logits.exp())
        return logits - totals.log().index_select(0, rows), values

    def weights(self) -> Tensors:
        """A copy of the weights, as a checkpoint holds them."""
        return weights_of(self.stored)

    @contextlib.contextmanager
    def playing(self) -> Iterator[None]:
        """In evaluation mode, and with no gradients."""
        self.eval()
        with torch.no_grad():
            yield


class PolicyNetwork(Network):
    """PPO's default network: a trunk, with a head for the policy and one for the value.

    Args:
        spec: The game.
        design: What it reads. `Design` says how each set of features becomes logits.
        layers: The widths of the trunk.
        move_layers: The widths of the layers that score each move, for the "basic" features.
        critic_sees_hands: Add a second value head, which also reads `inputs["hands"]`.
    """

    def __init__(
        self,
        spec: GameSpec,
        design: Design,
        layers: Sequence[int],
        move_layers: Sequence[int] = (),
        critic_sees_hands: bool = False,
    ) -> None:
        super().__init__()
        self.design = design
        width = layers[-1]
        move_size = design.feature_set.move_size
        # A stored optimizer numbers the parameters in the order in which they are made here.
        self.trunk = _trunk(spec, design, layers)
        self.value = _linears([width, 1], last_gain=0.01)
        if design.features == "basic":
            self.policy = _linears([width, move_layers[0]], last_gain=1)
            self.moves = _linears([move_size, *move_layers, 1], last_gain=0.01)
        else:
            self.policy = _linears([width, move_size or spec.num_actions], last_gain=0.01)
        self.critic: nn.ModuleList | None = None
        if critic_sees_hands:
            hands = spec.hidden.slices["hands"]
            self.critic = _linears([width + hands.stop - hands.start, CRITIC_WIDTH, 1], last_gain=1)

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        seen = _concatenate(inputs, "observation", "hand_features", "history")
        hidden = _run(self.trunk, seen).relu_()
        contexts = _run(self.policy, hidden)
        if self.design.features == "lookahead":
            logits = _dot_moves(contexts, inputs)
        elif self.design.features == "basic":
            logits = _run_on_moves(self.moves, contexts, inputs)
        else:
            logits = legal_entries(contexts, inputs)
        values = _run(self.value, hidden)
        if self.critic is not None:
            critic_values = _run(self.critic, torch.cat([hidden, inputs["hands"]], dim=1))
            values = torch.cat([values, critic_values], dim=1)
        return logits, values

    def hidden_matrices(self) -> list[Tensor]:
        return [parameter for parameter in self.trunk.parameters() if parameter.ndim == 2]


class AfterstateNetwork(Network):
    """TD's default network. It scores a move by the value of the position that the move leaves.

    Args:
        spec: The game.
        design: What it reads, with the "afterstates" features.
        layers: The widths of the trunk, which reads what no move changes.
        move_layers: The widths of the layers that score each move.
    """

    def __init__(
        self, spec: GameSpec, design: Design, layers: Sequence[int], move_layers: Sequence[int]
    ) -> None:
        super().__init__()
        self.trunk = _trunk(spec, design, layers)
        self.policy = _linears([layers[-1], move_layers[0]], last_gain=0.5)
        self.moves = _linears([design.feature_set.move_size, *move_layers, 1], last_gain=0.01)
        # The outputs of this layer and of `policy` are added, so both start small.
        self.moves.get_parameter("0.weight").data /= 2

    def score_moves(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        hidden = _run(self.trunk, _concatenate(inputs, "hand_features", "history")).relu_()
        contexts = _run(self.policy, hidden)
        move_values = _run_on_moves(self.moves, contexts, inputs) * REWARD_SCALE
        return move_values, best_scores(move_values, inputs)[:, None]

    def hidden_matrices(self) -> list[Tensor]:
        """Every matrix but the last, which has one output."""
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


def _dot_moves(contexts: Tensor, inputs: Inputs) -> Tensor:
    """The dot product of each move's features with its decision's row of `contexts`."""
    features = inputs["move_features"].to(contexts.dtype)
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    is_cpu_float32 = contexts.is_cpu and contexts.dtype == torch.float32
    # No tracer follows a sparse tensor, and `_SparseDot` gives the features no gradient.
    if is_cpu_float32 and not is_traced and not features.requires_grad:
        return _SparseDot.apply(contexts, features, inputs["move_starts"])
    return (contexts.index_select(0, inputs["move_rows"]) * features).sum(dim=1)


class _SparseDot(torch.autograd.Function):
    """Five times as fast on a CPU, because it never copies a context for each move."""

    @staticmethod
    def forward(ctx: Any, contexts: Tensor, features: Tensor, starts: Tensor) -> Tensor:
        moves = torch.arange(len(features))
        ctx.save_for_backward(moves, features, starts[:-1])
        # Of the [decisions, moves] products, only those of a move with its own decision are made.
        shape = (len(contexts), len(features))
        zeros = features.new_zeros(len(features))
        pairs = torch.sparse_csr_tensor(starts, moves, zeros, shape, check_invariants=False)
        return torch.sparse.sampled_addmm(pairs, contexts, features.T).values()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # A context's gradient is the sum of its moves' features, weighted by their gradients.
        moves, features, starts = ctx.saved_tensors
        sums = nn.functional.embedding_bag(
            moves, features, starts, mode="sum", per_sample_weights=gradient.contiguous()
        )
        return sums, None, None


def as_array(tensor: Tensor) -> np.ndarray:
    """A copy of a tensor, from any device."""
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:  # NumPy has none, and float32 holds its values exactly
        tensor = tensor.float()
    return tensor.numpy().copy()


def weights_of(module: nn.Module) -> Tensors:
    """A copy of a module's `state_dict` as arrays, named alike whether or not it is compiled."""
    return {_uncompiled(name): as_array(value) for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Tensors) -> None:
    """Load the arrays of `weights_of` into a module, or raise ValueError if they do not fit."""
    own_names = {_uncompiled(name): name for name in module.state_dict()}
    state = {
        own_names.get(_uncompiled(name), name): torch.tensor(array)
        for name, array in weights.items()
    }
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


def _linears(sizes: Sequence[int], last_gain: float = RELU_GAIN) -> nn.ModuleList:
    """Linear layers from each size to the next, to be given to `_run`."""
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
    for layer in layers[:-1]:
        _initialise(layer, RELU_GAIN)
    _initialise(layers[-1], last_gain)
    return nn.ModuleList(layers)


def _trunk(spec: GameSpec, design: Design, widths: Sequence[int]) -> nn.ModuleList:
    layers = _linears([design.trunk_inputs(spec), *widths])
    # In games of one round these inputs are always 0, so their weights are never trained. Random
    # ones would add noise when the network later plays whole games.
    for columns in columns_between_rounds(spec, design.feature_set):
        layers.get_parameter("0.weight").data[:, columns] = 0
    return layers


def _concatenate(inputs: Inputs, *names: str) -> Tensor:
    """Side by side, those of these inputs that are given."""
    return torch.cat([inputs[name].flatten(1) for name in names if name in inputs], dim=1)


def _run(layers: nn.ModuleList, values: Tensor) -> Tensor:
    """Apply the layers in turn, with a ReLU between them. An MlpPolicy's trunk has none."""
    for index, layer in enumerate(layers):
        values = layer(values.relu_() if index else values)
    return values


def _run_on_moves(layers: nn.ModuleList, contexts: Tensor, inputs: Inputs) -> Tensor:
    """`_run` on each move's features. Its decision's context joins after the first layer."""
    first, *others = layers
    values = first(inputs["move_features"])
    values += contexts.index_select(0, inputs["move_rows"])
    for layer in others:
        values = layer(values.relu_())
    return values[:, 0]
