"""A trained network as a policy. Our own networks need no torch."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_agents.features.prospects import win_rewards
from jailbreak_agents.networks import forward, packing
from jailbreak_agents.networks.inputs import (
    NO_HISTORY,
    REWARD_SCALE,
    Design,
    Moves,
    Tensors,
    best_moves,
    best_values,
    list_moves,
    pick_moves,
)
from jailbreak_env.engine.observations import observe_movers
from jailbreak_env.engine.play import CALLER, deal
from jailbreak_env.engine.policy import BatchPolicy, as_player, as_views
from jailbreak_env.engine.rewards import REWARDS, Payoff
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels.choosers import Chooser
from jailbreak_env.kernels.compile import EntryPoints

CHUNK = 1024  # decisions that are scored at once, which bounds the memory of their features
WORLDS = 32  # deals over which the value of a waiting seat is averaged
OWN_REWARD = "own"  # in place of "margin" or "win": the user's, whose unit we do not know
_CHOOSE = EntryPoints(forward.choose)  # it may be asked about one view at a time


def weights_digest(description: object, weights: Mapping[str, np.ndarray]) -> str:
    """A SHA-256 of weights, and of JSON data that says how they are used."""
    digest = hashlib.sha256(json.dumps(description).encode())
    for name, tensor in sorted(weights.items()):
        digest.update(json.dumps([name, tensor.shape]).encode() + tensor.tobytes())
    return digest.hexdigest()


class TrainedPolicy(BatchPolicy):
    """Plays the network's likeliest move or, unless `deterministic`, samples one.

    A subclass writes `_score_views`.
    """

    reward = "margin"  # the reward that it learned, which is the unit of its values
    searches = False  # whether it does more than one forward pass, which no export can hold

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
        self.training: Mapping[str, Any] = {}  # as a checkpoint describes it
        self._spec = spec
        self.design = design
        self.weights = dict(weights)

    @property
    def digest(self) -> str:
        """A SHA-256 of all that decides this policy's play, the seed apart."""
        description = [self._spec.env_id, self.design.as_json(), bool(self.deterministic)]
        return weights_digest(description, self.weights)

    def check_game(self, spec: GameSpec) -> None:
        if spec is not self._spec:
            raise ValueError(
                f"this network was made for another game: it plays {self._spec.env_id}, "
                f"not {spec.env_id}"
            )

    def act_batch(self, views: Views | Sequence[BaseView] | BaseView) -> np.ndarray:
        return self._choose(self._checked(views))

    def assess(self, view: BaseView) -> tuple[np.ndarray, float]:
        """Ask what the network makes of a position.

        Args:
            view: `game.view(seat)`. If that seat is not to move, all its probabilities are 0.

        Returns:
            The probability of each action, `[actions]`, and the reward that the seat expects from
            here on.
        """
        if _is_waiting(view):
            self.check_game(view.spec)
            return np.zeros(self._spec.num_actions), self._value_while_waiting(view)
        probabilities, values = self.assess_batch([view])
        return probabilities[0], float(values[0])

    def assess_batch(
        self, views: Views | Sequence[BaseView] | BaseView
    ) -> tuple[np.ndarray, np.ndarray]:
        """`assess` several positions at once.

        Args:
            views: `batch.views()`, a list of views, or one view.

        Returns:
            The probabilities, `[n, actions]`, and the expected rewards, `[n]`.
        """
        views = [views] if isinstance(views, BaseView) else views
        if isinstance(views, list | tuple) and any(map(_is_waiting, views)):
            each_odds, each_value = zip(*map(self.assess, views), strict=True)
            return np.array(each_odds), np.array(each_value)
        views = as_views(views)
        self.check_game(views.spec)
        odds = np.full((len(views), self._spec.num_actions), -np.inf)
        values = np.zeros(len(views))
        for first in range(0, len(views), CHUNK):
            part = slice(first, first + CHUNK)
            moves, logits, values[part] = self._score_views(views[part])
            odds[first + moves.rows, moves.actions] = logits
        if self.design.values_one_round and self.reward == "win":
            values = win_rewards(views.states, values)
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(odds, out=odds)
        return odds / odds.sum(axis=1, keepdims=True), values

    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        """The legal moves, a logit for each, and a value for each view."""
        raise NotImplementedError

    def _choose(self, views: Views) -> np.ndarray:
        actions = np.empty(len(views), np.int64)
        for first in range(0, len(views), CHUNK):
            part = views[first : first + CHUNK] if len(views) > CHUNK else views
            moves, logits, _ = self._score_views(part)
            if self.deterministic:
                picks = best_moves(logits, moves.starts)
            else:
                chances = (part.seeds >> np.uint64(11)) * 2.0**-53  # uniform in [0, 1)
                picks = pick_moves(logits, moves.starts, chances)
            actions[first : first + CHUNK] = moves.actions[picks]
        return actions

    def _value_while_waiting(self, view: BaseView) -> float:
        """A network learns only movers' values, so it plays the others until this seat's turn."""
        if view.is_over:
            return 0.0
        if self.reward not in REWARDS:
            raise ValueError(
                f"seat {view.seat} is not to move, and a network can value such a seat only if it "
                "is known to have learned the reward 'margin' or 'win'"
            )
        worlds = [view.sample_game(seed) for seed in range(WORLDS)]
        seating = np.where(np.arange(view.num_players) == view.seat, CALLER, 0)
        player = as_player(self, self._spec)
        seats = deal([player], view.options, np.arange(WORLDS), seating, starts=worlds)
        games = seats.games
        games.payoff = Payoff(self._spec, self.reward)
        seats.play()
        total = games.rewards[:, view.seat].sum()
        going = np.flatnonzero(~games.states["is_over"])
        if len(going):
            total += self.assess_batch(games.views(going, player.reads_history))[1].sum()
        return float(total / WORLDS)

    def _histories(self, views: Views) -> np.ndarray:
        return views.history_array(self.design.history) if self.design.history else NO_HISTORY


class NetworkPolicy(TrainedPolicy):
    """One of our networks, run by the kernels of `forward`."""

    stateless = True
    digest = TrainedPolicy.digest  # `stated_digest` ignores one that is only inherited

    def __init__(
        self,
        spec: GameSpec,
        design: Design,
        weights: Mapping[str, np.ndarray],
        seed: int | None = None,
        deterministic: bool = True,
    ) -> None:
        super().__init__(spec, design, weights, seed, deterministic)
        self.reads_history = design.history > 0
        self._vector, self._layers = packing.pack(spec, design, weights)
        self._encoding = design.feature_set, design.mirror
        struct = np.zeros(0, spec.observation.dtype)
        # The last arguments of `forward.choose`. The empty array tells it the observation's dtype.
        self._network = self._vector, self._layers, struct, *self._encoding
        self._likeliest = Chooser(forward.choose, NO_HISTORY, False, *self._network)
        self._sampling = Chooser(forward.choose, NO_HISTORY, True, *self._network)

    def compiled_chooser(self) -> Chooser:
        return self._likeliest if self.deterministic else self._sampling

    def _choose(self, views: Views) -> np.ndarray:
        actions = np.empty(len(views), np.int64)
        histories = self._histories(views)
        choose = _CHOOSE[self._spec.name, self.design.features]
        choose(
            views.states, views.seeds, actions, histories, not self.deterministic, *self._network
        )
        return actions

    def score(
        self, observations: np.ndarray, masks: np.ndarray, histories: np.ndarray = NO_HISTORY
    ) -> tuple[Moves, np.ndarray, np.ndarray]:
        """The legal moves, a logit for each, and a value for each decision."""
        if histories.shape[1] != self.design.history:
            raise ValueError(f"this network reads the last {self.design.history} events too")
        moves = list_moves(masks)
        packed = (self._vector, self._layers)
        logits, hidden = forward.score(*packed, observations, histories, moves, *self._encoding)
        if self.design.scores_are_values:
            return moves, logits, best_values(logits, moves)
        values = forward.run_stack(*packed, packing.VALUE, hidden, self._vector[:0], np.False_)
        return moves, logits, values[:, 0]

    def score_movers(self, states: np.ndarray) -> tuple[Moves, np.ndarray, np.ndarray]:
        """`score`, for the seat to move in each of these games. It sees only its own cards."""
        return self.score(*observe_movers(self._spec, states))

    def move_values(self, inputs: Tensors) -> np.ndarray:
        """The reward that each move is worth to a network of afterstates, from `input_arrays`."""
        seen = [inputs[name] for name in ("hand_features", "history") if name in inputs]
        x = np.hstack([part.reshape(len(part), -1) for part in seen])
        moves = inputs["move_actions"], inputs["move_features"], inputs["move_starts"]
        packed = self._vector, self._layers, self.design.feature_set
        return forward.score_moves(*packed, x, *moves, REWARD_SCALE)[0]

    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        return self.score(views.observation, views.action_mask, self._histories(views))


def _is_waiting(view: object) -> bool:
    return isinstance(view, BaseView) and (view.is_over or view.seat != view.to_move)
