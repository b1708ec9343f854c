"""The games that self-play learns from: all table sizes as one batch, in a network's terms."""

from typing import Any, NamedTuple

import numpy as np
import torch

from jailbreak_agents.features.prospects import round_rewards
from jailbreak_agents.networks.inputs import NO_HISTORY, Design, Moves, input_arrays
from jailbreak_agents.networks.modules import Inputs, as_inputs
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.observations import whole_table
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.solo import Solo
from jailbreak_env.kernels.chance import derive_seed


class Feedback(NamedTuple):
    """What one move in each game brought about."""

    rewards: np.ndarray  # [games, seats]
    terminated: np.ndarray
    truncated: np.ndarray


class TrainingGames:
    """Games restart when they end. Against an `opponent`, only the learner's seat is shown.

    For a network that values moves, each round is an episode of its own.
    """

    def __init__(
        self,
        settings: Any,
        design: Design,
        opponent: Player | None,
        seed: int,
        device: torch.device,
    ) -> None:
        self._settings, self.design, self._device = settings, design, device
        self._rows = np.array_split(np.arange(settings.games), len(settings.players))
        self._parts: list[_EverySeat | _OneSeat | _ByRound] = []
        for players, rows in zip(settings.players, self._rows, strict=True):
            options = {"game": settings.game, "reward": settings.reward, "history": design.history}
            options |= settings.table(players)
            shared = len(rows), derive_seed(seed, players), settings.critic_sees_hands, options
            part = _OneSeat(*shared, opponent) if opponent else _EverySeat(*shared)
            self._parts.append(_ByRound(part, settings, players) if design.values_moves else part)

    def observe(self) -> tuple[Inputs, Moves, np.ndarray]:
        """The network's inputs, the legal moves, and the seats that are to choose among them."""
        seen = zip(*(part.observe() for part in self._parts), strict=True)
        observations, masks, histories, states, seats = map(_joined, seen)
        hands, spec = None, self._settings.spec
        if self._settings.critic_sees_hands:
            hands = states[:, spec.observation.size :][:, spec.hidden.slices["hands"]]
        arrays, moves = input_arrays(self.design, observations, masks, histories, hands)
        return as_inputs(arrays, self._device), moves, seats

    def step(self, actions: np.ndarray) -> Feedback:
        rewards = np.zeros((len(actions), max(self._settings.players)), np.float32)
        terminated, truncated = np.zeros((2, len(actions)), bool)
        for part, rows in zip(self._parts, self._rows, strict=True):
            paid, terminated[rows], truncated[rows] = part.step(actions[rows])
            rewards[rows, : paid.shape[1]] = paid
        return Feedback(rewards, terminated, truncated)


class _EverySeat:
    """`observe` gives observations, masks, histories, whole states and seats, in reused memory."""

    def __init__(self, count: int, seed: int, full_state: bool, options: dict[str, Any]) -> None:
        self._batch = Batch(count, full_state=full_state, reuse_buffers=True, **options)
        self._step, self._has_history = self._batch.reset(seed), options["history"] > 0

    def observe(self) -> tuple[Any, ...]:
        step = self._step
        history = step.history if self._has_history else NO_HISTORY
        return step.observation, step.action_mask, history, step.state, step.to_move

    def step(self, actions: np.ndarray) -> Feedback:
        self._step = step = self._batch.step(actions)
        return Feedback(step.rewards, step.terminated, step.truncated)

    @property
    def totals(self) -> np.ndarray:
        """Those that the last step left, before any restart, in the order of the rewards."""
        return self._step.scores


class _OneSeat:
    def __init__(
        self, count: int, seed: int, full_state: bool, options: dict[str, Any], opponent: Player
    ) -> None:
        self._solo, self._full_state = Solo(count, opponents=opponent, **options), full_state
        self._solo.reset(seed)
        self.totals = np.zeros((count, self._solo.games.num_players), np.int64)

    def observe(self) -> tuple[Any, ...]:
        solo = self._solo
        seen, masks = solo.observe()
        vectors, history = seen.values() if solo.history else (seen, NO_HISTORY)
        state = whole_table(solo.spec, solo.games.states, vectors) if self._full_state else None
        return vectors, masks, history, state, np.zeros(len(masks), np.int64)

    def step(self, actions: np.ndarray) -> Feedback:
        solo = self._solo
        rewards = solo.step(actions)
        ended, truncated, players = solo.ended, solo.truncated, solo.games.num_players
        seats = (solo.learners[:, None] + np.arange(players)) % players
        self.totals = np.take_along_axis(solo.games.states["scores"], seats, axis=1)
        solo.restart(np.flatnonzero(ended))
        return Feedback(rewards[:, None], ended & ~truncated, truncated)


class _ByRound:
    def __init__(self, part: _EverySeat | _OneSeat, settings: Any, players: int) -> None:
        self._part, self.observe, self._for_win = part, part.observe, settings.reward == "win"
        self._rounds = settings.spec.check_options(settings.table(players))["rounds"]
        self._totals = np.zeros_like(part.totals)
        self._played = np.zeros(len(part.totals), np.int64)

    def step(self, actions: np.ndarray) -> Feedback:
        paid, over, truncated = self._part.step(actions)
        rewards, totals = np.zeros_like(paid), self._part.totals
        ended = (totals != self._totals).any(axis=1)  # every round gives somebody points
        self._played += ended
        if ended.any():
            left = (self._rounds - self._played[ended]) * ~over[ended]
            earned = round_rewards(self._totals[ended], totals[ended], left, self._for_win)
            rewards[ended] = earned[:, : paid.shape[1]]
        self._totals = totals * ~(over | truncated)[:, None]
        self._played[over | truncated] = 0
        return Feedback(rewards, ended, truncated & ~ended)


def _joined(parts: tuple[Any, ...]) -> Any:
    return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)
