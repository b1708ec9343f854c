"""The self-play network in torch. `NetworkPolicy` runs the same weights in NumPy."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.networks.inputs import Moves, aids_for
from jailbreak_agents.networks.policy import Design
from jailbreak_agents.training.settings import SelfPlaySettings

CRITIC_WIDTH = 96


class Model(nn.Module):
    def __init__(self, settings: SelfPlaySettings) -> None:
        super().__init__()
        spec = self.spec = settings.spec
        self.aids = aids_for(spec, settings.move_features, settings.mirror)
        self.design = Design("relu", bool(self.aids.move_features), bool(self.aids.mirror))
        width = settings.layers[-1]
        self.trunk = _stack([spec.observation.size, *settings.layers])
        self.value = _stack([width, 1], last_gain=1)
        if self.aids.move_features:
            self.policy = _stack([width, settings.move_layers[0]], last_gain=1)
            sizes = [self.aids.move_features.layout.size, *settings.move_layers, 1]
            self.moves = _stack(sizes, last_gain=0.01)
        else:
            self.policy = _stack([width, spec.num_actions], last_gain=0.01)
        self.critic = None
        if settings.critic_sees_hands:
            hands = spec.hidden.dtype["hands"].itemsize // 4
            self.critic = _stack([width + hands, CRITIC_WIDTH, 1], last_gain=1)
        # Single rounds never show these inputs. From zero they then stay silent in whole games.
        for name in {"round", "scores"} & spec.observation.slices.keys():
            next(self.trunk.parameters()).data[:, spec.observation.slices[name]] = 0

    def forward(
        self, observations: np.ndarray, hands: np.ndarray, moves: Moves
    ) -> tuple[Tensor, Tensor]:
        """A logit for each move, and values: the player's own, then the critic's if it has one."""
        hidden = _run(self.trunk, self.tensor(observations)).relu_()
        rows, context = self.tensor(moves.rows), _run(self.policy, hidden)
        if self.aids.move_features:
            features = self.tensor(self.aids.move_features.of(self.spec, observations, moves))
            mixed = self.moves[0](features).add_(context.index_select(0, rows)).relu_()
            logits = _run(self.moves, mixed, first=1)[:, 0]
        else:
            places = rows * self.spec.num_actions + self.tensor(moves.actions)
            logits = context.flatten().index_select(0, places)
        values = [_run(self.value, hidden)]
        if self.critic:
            values.append(_run(self.critic, torch.cat([hidden, self.tensor(hands)], dim=1)))
        return logits, torch.cat(values, dim=1)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(next(self.trunk.parameters()).device)


def log_softmax(logits: Tensor, rows: Tensor, decisions: int) -> Tensor:
    """Normalise the logits of each decision's moves."""
    top = logits.new_zeros(decisions).scatter_reduce(
        0, rows, logits.detach(), "amax", include_self=False
    )
    logits = logits - top.index_select(0, rows)
    totals = logits.new_zeros(decisions).index_add(0, rows, logits.exp())
    return logits - totals.log().index_select(0, rows)


def _stack(sizes: Sequence[int], last_gain: float = 2**0.5) -> nn.ModuleList:
    layers = [nn.Linear(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else 2**0.5)
        nn.init.zeros_(layer.bias)
    return nn.ModuleList(layers)


def _run(layers: nn.ModuleList, values: Tensor, first: int = 0) -> Tensor:
    for index, layer in enumerate(itertools.islice(layers, first, None)):
        values = layer(values.relu_() if index else values)
    return values
