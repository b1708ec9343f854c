"""A trained network as a policy. Our own networks need no torch."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_agents.features.prospects import win_rewards
from jailbreak_agents.networks import forward
from jailbreak_agents.networks.afterstates import TEMPERATURE
from jailbreak_agents.networks.design import Design
from jailbreak_agents.networks.inputs import NO_HISTORY, Moves, best_moves, list_moves
from jailbreak_env.engine.policy import BatchPolicy
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views

Tensors = dict[str, np.ndarray]

CHUNK = 1024  # decisions that are assessed at once, which bounds the memory of their features
_NO_CHANCES = np.zeros(0)


def digest_of(description: object, weights: Mapping[str, np.ndarray]) -> str:
    """A SHA-256 of weights, and of JSON data that says how they are used."""
    digest = hashlib.sha256(json.dumps(description).encode())
    for name, tensor in sorted(weights.items()):
        digest.update(json.dumps([name, tensor.shape]).encode() + tensor.tobytes())
    return digest.hexdigest()


class TrainedPolicy(BatchPolicy):
    """Plays the network's likeliest move or, unless `deterministic`, samples one."""

    reward = "margin"  # what it was trained on, and so what its values are in

    def __init__(
        self,
        spec: GameSpec,
        design: Design,
        weights: Mapping[str, np.ndarray],
        seed: int | None = None,
        deterministic: bool = True,
    ) -> None:
        super().__init__(seed)
        design.check_game(spec)
        self.deterministic = deterministic
        self._spec, self._design, self._weights = spec, design, dict(weights)

    @property
    def digest(self) -> str:
        """A SHA-256 of all that decides this policy's play, the seed apart."""
        description = [self._spec.env_id, self._design.as_json(), bool(self.deterministic)]
        return digest_of(description, self._weights)

    def check_game(self, spec: GameSpec) -> None:
        if spec is not self._spec:
            raise ValueError(
                f"this network was made for another game: it plays {self._spec.env_id}, "
                f"not {spec.env_id}"
            )

    def act_batch(self, views: Views) -> np.ndarray:
        self.check_game(views.spec)
        return self._choose(views)

    def assess(self, view: BaseView) -> tuple[np.ndarray, float]:
        """The probability of each action, and the reward that the mover expects from here on."""
        if not view.legal_actions():
            raise ValueError(f"seat {view.seat} has no move to assess")
        probabilities, values = self.assess_batch(Views.repeating(view, np.zeros(1, np.uint64)))
        return probabilities[0], float(values[0])

    def assess_batch(self, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """`assess` for many views: `[n, actions]` and `[n]`."""
        self.check_game(views.spec)
        odds, values = np.full((len(views), self._spec.num_actions), -np.inf), np.zeros(len(views))
        for first in range(0, len(views), CHUNK):
            part = slice(first, first + CHUNK)
            moves, logits, values[part] = self._evaluate(views[part])
            odds[first + moves.rows, moves.actions] = logits
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        return odds / odds.sum(axis=1, keepdims=True), values

    def _choose(self, views: Views) -> np.ndarray:
        raise NotImplementedError

    def _evaluate(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        """The legal moves, a logit for each, and a value for each view."""
        raise NotImplementedError

    def _histories(self, views: Views) -> np.ndarray:
        return views.history_array(self._design.history) if self._design.history else NO_HISTORY

    def _chances(self, views: Views) -> np.ndarray:
        return _NO_CHANCES if self.deterministic else (views.seeds >> np.uint64(11)) * 2.0**-53


class NetworkPolicy(TrainedPolicy):
    """One of our networks, run by the kernels of `forward`."""

    reads_history = False

    def __init__(
        self,
        spec: GameSpec,
        design: Design,
        weights: Mapping[str, np.ndarray],
        seed: int | None = None,
        deterministic: bool = True,
    ) -> None:
        super().__init__(spec, design, weights, seed, deterministic)
        self._vector, self._layers = forward.pack(spec, design, weights)
        self._encoding: Any = design.encoding
        self._struct = np.zeros(0, spec.observation.dtype)

    def _choose(self, views: Views) -> np.ndarray:
        seen = views.states, self._histories(views), self._struct, self._chances(views)
        return forward.choose(self._vector, self._layers, *seen, *self._encoding)

    def score(
        self, observations: np.ndarray, masks: np.ndarray, histories: np.ndarray = NO_HISTORY
    ) -> tuple[Moves, np.ndarray, np.ndarray]:
        """The legal moves, a logit for each, and a value for each decision."""
        if histories.shape[1] != self._design.history:
            raise ValueError(f"this network reads the last {self._design.history} events too")
        moves, packed = list_moves(masks), (self._vector, self._layers)
        logits, hidden = forward.score(*packed, observations, histories, moves, *self._encoding)
        if self._design.afterstates:
            return moves, logits, logits[best_moves(logits, moves.starts)] * np.float32(TEMPERATURE)
        values = forward.run_stack(*packed, forward.VALUE, hidden, self._vector[:0], False)
        return moves, logits, values[:, 0]

    def _evaluate(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        seen = views.observation, views.action_mask, self._histories(views)
        moves, logits, values = self.score(*seen)
        if self._design.afterstates and self.reward == "win":
            values = win_rewards(views.states, values)
        return moves, logits, values


class HistoryPolicy(NetworkPolicy):
    """The same for a network that reads the history, which the engine then has to supply."""

    reads_history = True
