"""A trained network as a policy, in NumPy alone."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_agents.networks.inputs import (
    Moves,
    aids_for,
    best_moves,
    list_moves,
    pick_moves,
    reorder,
)
from jailbreak_env.engine.policy import BatchPolicy
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.support.errors import check_choice, check_flag

Layers = list[tuple[np.ndarray, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Design:
    """What the weights do not say about a network.

    The observation passes through the `trunk` layers, then through `policy` and `value`. The
    policy's output is a logit for each action, or with `move_features` a context that is added to
    the first of the `moves` layers, which score each legal move.
    """

    activation: str = "relu"
    move_features: bool = False
    mirror: bool = False

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ("relu", "tanh"))
        check_flag("move_features", self.move_features)
        check_flag("mirror", self.mirror)


class NetworkPolicy(BatchPolicy):
    """Samples from the network's probabilities or, if `deterministic`, plays the likeliest move."""

    def __init__(
        self,
        spec: GameSpec,
        design: Design,
        weights: Mapping[str, np.ndarray],
        seed: int | None = None,
        deterministic: bool = True,
    ) -> None:
        super().__init__(seed)
        self.deterministic = deterministic
        self._spec, self._design, self._weights = spec, design, dict(weights)
        aids = self._aids
        if (design.move_features and not aids.move_features) or (design.mirror and not aids.mirror):
            raise ValueError(f"{spec.title} has no move features or mirror for this network")
        self._trunk, width = _layers(weights, "trunk", spec.observation.size)
        self._policy, outputs = _layers(weights, "policy", width)
        self._value, values = _layers(weights, "value", width)
        fits = outputs == spec.num_actions
        if aids.move_features:
            self._moves, scores = _layers(weights, "moves", aids.move_features.layout.size)
            fits = len(self._moves) > 1 and scores == 1 and outputs == len(self._moves[0][1])
        if not (fits and self._policy and self._value and values == 1):
            raise ValueError(f"the network's outputs do not fit {spec.env_id}")

    @property
    def digest(self) -> str:
        """A SHA-256 of all that decides this policy's play."""
        digest = hashlib.sha256(
            repr((self._spec.env_id, self._design, self.deterministic)).encode()
        )
        for name, tensor in sorted(self._weights.items()):
            digest.update(repr((name, tensor.shape)).encode() + tensor.tobytes())
        return digest.hexdigest()

    @property
    def _aids(self) -> Any:
        return aids_for(self._spec, self._design.move_features, self._design.mirror)

    def check_game(self, spec: GameSpec) -> None:
        if spec is not self._spec:
            raise ValueError(
                f"this network was made for another game: it plays {self._spec.env_id}, "
                f"not {spec.env_id}"
            )

    def act_batch(self, views: Views) -> np.ndarray:
        self.check_game(views.spec)
        chances = None if self.deterministic else (views.seeds >> np.uint64(11)) * 2.0**-53
        return self._choose(views.observation, views.action_mask, chances)

    def assess(self, view: BaseView) -> tuple[np.ndarray, float]:
        """The probability of each action, and the reward that the mover expects from here on."""
        self.check_game(view.spec)
        if not view.legal_actions():
            raise ValueError(f"seat {view.seat} has no move to assess")
        moves, logits, hidden = self.score(view.observation[None], view.action_mask[None])
        probabilities = np.zeros(self._spec.num_actions)
        probabilities[moves.actions] = np.exp(logits - logits.max())
        return probabilities / probabilities.sum(), float(self.values(hidden)[0])

    def values(self, hidden: np.ndarray) -> np.ndarray:
        """The value of each decision, from the trunk's output."""
        return self._run(self._value, hidden)[:, 0]

    def _choose(
        self, observations: np.ndarray, masks: np.ndarray, chances: np.ndarray | None
    ) -> np.ndarray:
        moves, logits, _ = self.score(observations, masks)
        if chances is None:
            return moves.actions[best_moves(logits, moves.starts)]
        return moves.actions[pick_moves(logits, moves.starts, chances)]

    def score(
        self, observations: np.ndarray, masks: np.ndarray
    ) -> tuple[Moves, np.ndarray, np.ndarray]:
        """The legal moves, a logit for each, and the trunk's output for each decision."""
        aids = self._aids
        moves = seen = list_moves(masks)
        if aids.mirror:
            flips = aids.mirror.flips(observations)
            observations = reorder(observations, flips, aids.mirror.observation)
            mirrored = aids.mirror.actions[moves.actions]
            seen = moves._replace(actions=np.where(flips[moves.rows], mirrored, moves.actions))
        hidden = observations
        if self._trunk:
            hidden = self._activate(self._run(self._trunk, observations))
        context = self._run(self._policy, hidden)
        if not aids.move_features:
            return moves, context[seen.rows, seen.actions], hidden
        mixed = self._run(self._moves[:1], aids.move_features.of(self._spec, observations, seen))
        mixed += context[moves.rows]
        return moves, self._run(self._moves[1:], self._activate(mixed))[:, 0], hidden

    def _run(self, layers: Layers, values: np.ndarray) -> np.ndarray:
        for index, (weight, bias) in enumerate(layers):
            values = (self._activate(values) if index else values) @ weight
            values += bias
        return values

    def _activate(self, values: np.ndarray) -> np.ndarray:
        if self._design.activation == "tanh":
            return np.tanh(values, out=values)
        return np.maximum(values, 0, out=values)


def _layers(weights: Mapping[str, np.ndarray], name: str, width: int) -> tuple[Layers, int]:
    """The layers `name.0`, `name.1`, ..., checked to fit together, and their output's width."""
    layers: Layers = []
    while (key := f"{name}.{len(layers)}") + ".weight" in weights:
        weight, bias = weights[f"{key}.weight"], weights.get(f"{key}.bias")
        if bias is None or bias.ndim != 1 or weight.shape != (len(bias), width):
            raise ValueError(f"layer {key} has shape {weight.shape}, but gets {width} inputs")
        for tensor in (weight, bias):
            if tensor.dtype.kind != "f" or not (np.abs(tensor) <= np.finfo(np.float32).max).all():
                raise ValueError(f"layer {key} holds values that are not finite 32-bit floats")
        layers.append((np.ascontiguousarray(weight.T, np.float32), bias.astype(np.float32)))
        width = len(bias)
    return layers, width
